#include "host/unwind/rules/registers.h"

#include "host/unwind/rules/arch.h"

const struct arch *arch_find(const char *name, unsigned word_size)
{
    const struct architecture *task = architecture_of_task(architecture_named(name), word_size);
    return task ? task->unwinding : NULL;
}

uint64_t arch_pc(const struct arch *arch, const struct snapshot *snapshot)
{
    for (unsigned i = 0; i < arch->register_count; i++) {
        const struct arch_register *reg = &arch->registers[i];
        if (reg->dwarf == arch->pc && snapshot->known_registers & REGISTER_BIT(reg->perf))
            return snapshot->registers[reg->perf];
    }
    return 0;
}

static bool set_register(const struct arch *arch, struct snapshot *snapshot, unsigned dwarf,
                         uint64_t value)
{
    for (unsigned i = 0; i < arch->register_count; i++)
        if (arch->registers[i].dwarf == dwarf) {
            snapshot->registers[arch->registers[i].perf] = value;
            snapshot->known_registers |= REGISTER_BIT(arch->registers[i].perf);
            return true;
        }
    return false;
}

void arch_set_pc(const struct arch *arch, struct snapshot *snapshot, uint64_t pc)
{
    set_register(arch, snapshot, arch->pc, pc);
}

bool arch_set_frame_record(const struct arch *arch, struct snapshot *snapshot, uint64_t addr)
{
    return !arch->lacks_frame_records && set_register(arch, snapshot, arch->fp, addr);
}
