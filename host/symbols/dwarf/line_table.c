#include "host/symbols/dwarf/line_table.h"

#include <dwarf.h>

#include "host/symbols/elf/leb128.h"

struct line_header {
    unsigned instruction_bytes, line_range, opcode_base;
    int line_base;
    const uint8_t *operand_counts; // of the standard opcodes, from 1
};

struct line_machine {
    const struct range_map *code;
    struct range_map *rows;
    uint64_t addr;
    struct line_position position;
    bool in_sequence, is_live;
    struct range open; // the row whose end is not yet known
};

static const struct line_position first_position = {.file_number = 1, .line = 1};

// Returns the program that follows the header.
static struct cursor read_header(struct cursor section, struct line_header *header)
{
    unsigned offset_size = 4;
    uint64_t size = cursor_uint(&section, 4);
    if (size == UINT32_MAX) {
        offset_size = 8;
        size = cursor_uint(&section, 8);
    }
    const uint8_t *bytes = cursor_take(&section, size);
    struct cursor in = cursor_over(bytes, bytes ? size : 0, section.big_endian);
    uint64_t version = cursor_uint(&in, 2);
    cursor_take(&in, version >= 5 ? 2 : 0); // sizes of an address and a segment
    uint64_t header_size = cursor_uint(&in, offset_size);
    struct cursor program = in;
    cursor_take(&program, header_size);

    header->instruction_bytes = cursor_uint(&in, 1);
    cursor_take(&in, version >= 4 ? 2 : 1); // operations per instruction, default_is_stmt
    header->line_base = (int)(cursor_uint(&in, 1) ^ 0x80) - 0x80;
    header->line_range = cursor_uint(&in, 1);
    header->opcode_base = cursor_uint(&in, 1);
    header->operand_counts = cursor_take(&in, header->opcode_base - UINT64_C(1));
    program.failed |= in.failed || version < 2 || version > 5 || !header->line_range;
    return program;
}

static void close_row(struct line_machine *machine)
{
    if (machine->in_sequence && machine->is_live)
        range_map_add(machine->rows, machine->open.start, machine->addr, machine->open.value);
}

// Of several rows at one address the last counts, as the others come out empty.
static void start_row(struct line_machine *machine)
{
    uint64_t value = (uint64_t)machine->position.file_number << 32 | machine->position.line;
    if (machine->in_sequence && machine->open.value == value)
        return;
    close_row(machine);
    if (!machine->in_sequence)
        machine->is_live = machine->addr && range_map_find(machine->code, machine->addr);
    machine->in_sequence = true;
    machine->open = (struct range){.start = machine->addr, .value = value};
}

static void run_extended(struct line_machine *machine, struct cursor *program)
{
    uint64_t size = cursor_varint(program);
    const uint8_t *bytes = cursor_take(program, size);
    struct cursor in = cursor_over(bytes, bytes ? size : 0, program->big_endian);
    uint64_t opcode = cursor_uint(&in, 1);
    if (opcode == DW_LNE_set_address && in.left <= 8) {
        machine->addr = cursor_uint(&in, in.left);
    } else if (opcode == DW_LNE_end_sequence) {
        close_row(machine);
        machine->in_sequence = false;
        machine->addr = 0;
        machine->position = first_position;
    }
}

static void run_standard(struct line_machine *machine, const struct line_header *header,
                         unsigned opcode, struct cursor *program)
{
    switch (opcode) {
    case DW_LNS_copy:
        start_row(machine);
        break;
    case DW_LNS_advance_pc:
        machine->addr += cursor_varint(program) * header->instruction_bytes;
        break;
    case DW_LNS_advance_line:
        machine->position.line += leb128_read_signed(program);
        break;
    case DW_LNS_set_file:
        machine->position.file_number = cursor_varint(program);
        break;
    case DW_LNS_const_add_pc:
        machine->addr +=
            (255 - header->opcode_base) / header->line_range * header->instruction_bytes;
        break;
    case DW_LNS_fixed_advance_pc:
        machine->addr += cursor_uint(program, 2);
        break;
    default:
        for (unsigned i = 0; i < header->operand_counts[opcode - 1]; i++)
            cursor_varint(program);
    }
}

void line_table_read(const struct elf_file *file, uint64_t offset, struct range_map *rows)
{
    struct elf_section section;
    if (!elf_file_find_section(file, ".debug_line", &section) &&
        !elf_file_find_section(file, ".zdebug_line", &section))
        return;
    struct cursor bytes = elf_file_read_section(file, &section);
    cursor_take(&bytes, offset);
    struct line_header header;
    struct cursor program = read_header(bytes, &header);
    struct line_machine machine = {.code = &file->code, .rows = rows, .position = first_position};
    while (program.left && !program.failed) {
        unsigned opcode = cursor_uint(&program, 1);
        if (opcode == 0) {
            run_extended(&machine, &program);
        } else if (opcode < header.opcode_base) {
            run_standard(&machine, &header, opcode, &program);
        } else {
            unsigned step = opcode - header.opcode_base;
            machine.addr += step / header.line_range * header.instruction_bytes;
            machine.position.line += header.line_base + step % header.line_range;
            start_row(&machine);
        }
    }
    range_map_seal(rows);
}

bool line_table_find(const struct range_map *rows, uint64_t addr, struct line_position *position)
{
    const struct range *row = range_map_find(rows, addr);
    if (row)
        *position = (struct line_position){row->value >> 32, (uint32_t)row->value};
    return row != NULL;
}
