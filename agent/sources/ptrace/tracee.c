#include "agent/sources/ptrace/tracee.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/os/process_memory.h"
#include "agent/os/system.h"

union words {
    uint32_t narrow[LAYOUT_MAX_SLOTS];
    uint64_t wide[LAYOUT_MAX_SLOTS];
};

long tracee_request(int request, pid_t tid, unsigned long addr, unsigned long data)
{
    return syscall(SYS_ptrace, request, tid, addr, data);
}

static const struct ptrace_layout *find_layout(size_t size_bytes)
{
    const struct ptrace_layout *layout = arch.ptrace.layouts;
    for (unsigned i = 0; i < arch.ptrace.layout_count; i++, layout++)
        if (size_bytes == (size_t)layout->word_size * layout->slot_count)
            return layout;
    return NULL;
}

bool tracee_load(struct tracee *tracee, pid_t tid)
{
    union words words;
    struct iovec span = {&words, sizeof words};
    tracee->tid = tid;
    if (tracee_request(PTRACE_GETREGSET, tid, NT_PRSTATUS, (unsigned long)&span) != 0 ||
        !(tracee->layout = find_layout(span.iov_len)))
        return false;
    for (unsigned i = 0; i < tracee->layout->slot_count; i++)
        tracee->slots[i] = tracee->layout->word_size == 4 ? words.narrow[i] : words.wide[i];
    return true;
}

bool tracee_store(const struct tracee *tracee)
{
    const struct ptrace_layout *layout = tracee->layout;
    union words words;
    for (unsigned i = 0; i < layout->slot_count; i++)
        if (layout->word_size == 4)
            words.narrow[i] = tracee->slots[i];
        else
            words.wide[i] = tracee->slots[i];
    struct iovec span = {&words, layout->word_size * layout->slot_count};
    return tracee_request(PTRACE_SETREGSET, tracee->tid, NT_PRSTATUS, (unsigned long)&span) == 0;
}

size_t tracee_read(const struct tracee *tracee, uint64_t addr, void *bytes, size_t size)
{
    return process_memory_read(tracee->tid, addr, bytes, size);
}

// Only little-endian agents meet words narrower than their own.
unsigned long tracee_take_word(const struct tracee *tracee, unsigned long *addr)
{
    unsigned long word = 0;
    tracee_read(tracee, *addr, &word, tracee->layout->word_size);
    *addr += tracee->layout->word_size;
    return word;
}

void tracee_snapshot(const struct tracee *tracee, struct snapshot *snapshot)
{
    const struct ptrace_layout *layout = tracee->layout;
    snapshot->word_size = layout->word_size;
    snapshot->sp = tracee->slots[layout->sp];
    snapshot->known_registers = 0;
    for (unsigned i = 0; i < layout->perf_count; i++) {
        unsigned slot = layout->perf_slots ? layout->perf_slots[i] : i;
        if (slot == NO_SLOT)
            continue;
        snapshot->registers[i] = tracee->slots[slot];
        snapshot->known_registers |= UINT64_C(1) << i;
    }
}

static int64_t signed_slot(const struct tracee *tracee, unsigned slot)
{
    return tracee->layout->word_size == 4 ? (int32_t)tracee->slots[slot]
                                          : (int64_t)tracee->slots[slot];
}

int64_t tracee_result(const struct tracee *tracee)
{
    int64_t result = signed_slot(tracee, tracee->layout->result);
    return arch.ptrace.error_slot && tracee->slots[arch.ptrace.error_slot] ? -result : result;
}

void tracee_set_result(struct tracee *tracee, int64_t result)
{
    if (arch.ptrace.error_slot) {
        tracee->slots[arch.ptrace.error_slot] = result < 0;
        result = result < 0 ? -result : result;
    }
    tracee->slots[tracee->layout->result] = result;
}

static struct call_instruction call_instruction(const struct tracee *tracee)
{
    bool is_thumb = tracee->layout->word_size == 4 &&
                    tracee->slots[arch.ptrace.status_slot] & arch.ptrace.thumb_bit;
    return is_thumb ? arch.ptrace.thumb_call : tracee->layout->call;
}

static uint32_t code_before(const struct tracee *tracee, unsigned distance)
{
    uint32_t code = 0;
    tracee_read(tracee, tracee->slots[tracee->layout->pc] - distance, &code, sizeof code);
    return code;
}

static bool is_after_call(const struct tracee *tracee)
{
    struct call_instruction call = call_instruction(tracee);
    return arch.ptrace.marks_calls ? signed_slot(tracee, tracee->layout->overwritten) >= 0
                                   : !((code_before(tracee, 4) ^ call.code) & call.mask);
}

bool tracee_was_asleep(struct tracee tracee)
{
    int64_t cause = -tracee_result(&tracee);
    if (cause == EINTR || (cause >= FIRST_RESTART_CODE && cause <= LAST_RESTART_CODE))
        return is_after_call(&tracee);
    tracee.slots[tracee.layout->pc] += call_instruction(&tracee).size;
    return arch.ptrace.rewinds_early && is_after_call(&tracee);
}

static void tell_number(const struct tracee *tracee, int number)
{
    struct iovec span = {&number, sizeof number};
    if (arch.ptrace.number_regset)
        tracee_request(PTRACE_SETREGSET, tracee->tid, arch.ptrace.number_regset,
                       (unsigned long)&span);
    if (arch.ptrace.number_request)
        tracee_request(arch.ptrace.number_request, tracee->tid, 0, number);
}

// arm64 forgets that the thread is in a call, and /proc then hides the arguments, so it is
// reminded.
static bool read_first_argument(const struct tracee *tracee, uint64_t *argument)
{
    char path[40], text[64], *rest;
    snprintf(path, sizeof path, "/proc/%d/syscall", tracee->tid);
    int number = tracee->slots[tracee->layout->number];
    tell_number(tracee, number);
    bool known =
        system_read_field(path, "", text, sizeof text) && strtol(text, &rest, 10) == number;
    tell_number(tracee, -1);
    *argument = known ? strtoull(rest, NULL, 16) : 0;
    return known;
}

void tracee_set_call(struct tracee *tracee, int number)
{
    tracee->slots[tracee->layout->number] = number;
    tracee_store(tracee);
    tell_number(tracee, number);
}

bool tracee_plant_call(struct tracee *tracee)
{
    const struct ptrace_layout *layout = tracee->layout;
    unsigned long word = 0;
    memcpy(&word, (const char *)&layout->call.code + 4 - layout->call.size, layout->call.size);
    tracee->slots[layout->pc] &= -sizeof word;
    tracee->slots[arch.ptrace.status_slot] &= ~(uint64_t)arch.ptrace.thumb_bit;
    return tracee_request(PTRACE_POKETEXT, tracee->tid, tracee->slots[layout->pc], word) == 0;
}

static bool restore_number(struct tracee *tracee)
{
    unsigned long number = 0, saved = 0;
    tracee_request(PTRACE_PEEKUSER, tracee->tid, 0, (unsigned long)&number);
    tracee_request(PTRACE_PEEKUSER, tracee->tid, arch.ptrace.saved_error, (unsigned long)&saved);
    tracee->slots[tracee->layout->number] =
        number ?: arch.ptrace.find_number(tracee->slots, code_before(tracee, 8));
    tracee->slots[arch.ptrace.error_slot] = saved;
    return signed_slot(tracee, tracee->layout->number) > 0;
}

static bool restore_arguments(struct tracee *tracee)
{
    const struct ptrace_layout *layout = tracee->layout;
    if (arch.ptrace.find_number)
        return restore_number(tracee);
    if (layout->overwritten == NO_SLOT)
        return read_first_argument(tracee, &tracee->slots[layout->result]);
    tracee->slots[layout->result] = tracee->slots[layout->overwritten];
    return true;
}

int tracee_find_call(const struct tracee *tracee, unsigned long number)
{
    int call = 0;
    while (call < CALL_COUNT && tracee->layout->calls[call] != number)
        call++;
    return call;
}

int tracee_rewind(struct tracee *tracee)
{
    const struct ptrace_layout *layout = tracee->layout;
    if (!is_after_call(tracee) || !restore_arguments(tracee))
        return -1;
    unsigned long number =
        arch.ptrace.number_mask ? code_before(tracee, 4) & arch.ptrace.number_mask : 0;
    tracee->slots[layout->pc] -= call_instruction(tracee).size;
    return tracee_find_call(tracee, number ?: tracee->slots[layout->number]);
}
