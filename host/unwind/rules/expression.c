#include "host/unwind/rules/expression.h"

#include <dwarf.h>

enum {
    MAX_DEPTH = 32,
    MAX_STEPS = 512
};

// Like a cursor, it goes on harmlessly after a failure, which is checked once per operation.
struct machine {
    struct frame_state *state;
    uint64_t stack[MAX_DEPTH];
    unsigned depth;
    bool failed;
};

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == MAX_DEPTH)
        machine->failed = true;
    else
        machine->stack[machine->depth++] = state_wrap(machine->state, value);
}

static uint64_t peek(struct machine *machine, uint64_t index)
{
    if (index < machine->depth)
        return machine->stack[machine->depth - 1 - index];
    machine->failed = true;
    return 0;
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static int64_t as_signed(const struct machine *machine, uint64_t value)
{
    return sign_extend(value, 8 * machine->state->arch->word_size);
}

static void push_register(struct machine *machine, uint64_t reg, uint64_t offset)
{
    uint64_t value = 0;
    machine->failed |= !state_get(machine->state, reg, &value);
    push(machine, value + offset);
}

// Only whole words: a snapshot has no smaller parts.
static void dereference(struct machine *machine, uint64_t size)
{
    uint64_t value = 0;
    machine->failed |= size != machine->state->arch->word_size ||
                       !state_load(machine->state, pop(machine), &value);
    push(machine, value);
}

// Moves the top entry below the next `count` - 1.
static void rotate(struct machine *machine, unsigned count)
{
    uint64_t values[3] = {0};
    for (unsigned i = 0; i < count; i++)
        values[i] = pop(machine);
    push(machine, values[0]);
    for (unsigned i = count - 1; i > 0; i--)
        push(machine, values[i]);
}

static uint64_t combine(struct machine *machine, unsigned atom, uint64_t a, uint64_t b)
{
    int64_t signed_a = as_signed(machine, a), signed_b = as_signed(machine, b);
    if ((atom == DW_OP_div || atom == DW_OP_mod) && (b == 0 || signed_b == 0)) {
        machine->failed = true;
        return 0;
    }
    // clang-format off
    switch (atom) {
    case DW_OP_plus:  return a + b;
    case DW_OP_minus: return a - b;
    case DW_OP_mul:   return a * b;
    case DW_OP_div:   return signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
    case DW_OP_mod:   return a % b;
    case DW_OP_and:   return a & b;
    case DW_OP_or:    return a | b;
    case DW_OP_xor:   return a ^ b;
    case DW_OP_shl:   return b < 64 ? a << b : 0;
    case DW_OP_shr:   return b < 64 ? a >> b : 0;
    case DW_OP_shra:  return signed_a >> MIN(b, 63);
    case DW_OP_eq:    return a == b;
    case DW_OP_ne:    return a != b;
    case DW_OP_lt:    return signed_a < signed_b;
    case DW_OP_le:    return signed_a <= signed_b;
    case DW_OP_gt:    return signed_a > signed_b;
    case DW_OP_ge:    return signed_a >= signed_b;
    default:          machine->failed = true; return 0;
    }
    // clang-format on
}

static void execute(struct machine *machine, const Dwarf_Op *op)
{
    uint64_t top;
    // clang-format off
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:     push(machine, op->atom - DW_OP_lit0); break;
    case DW_OP_const1u ... DW_OP_consts: push(machine, op->number); break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(machine, op->atom - DW_OP_breg0, op->number);
        break;
    case DW_OP_bregx:          push_register(machine, op->number, op->number2); break;
    case DW_OP_call_frame_cfa: push_register(machine, REGISTER_CFA, 0); break;
    case DW_OP_dup:            push(machine, peek(machine, 0)); break;
    case DW_OP_over:           push(machine, peek(machine, 1)); break;
    case DW_OP_pick:           push(machine, peek(machine, op->number)); break;
    case DW_OP_drop:           pop(machine); break;
    case DW_OP_swap:           rotate(machine, 2); break;
    case DW_OP_rot:            rotate(machine, 3); break;
    case DW_OP_deref:          dereference(machine, machine->state->arch->word_size); break;
    case DW_OP_deref_size:     dereference(machine, op->number); break;
    case DW_OP_plus_uconst:    push(machine, pop(machine) + op->number); break;
    case DW_OP_neg:            push(machine, -pop(machine)); break;
    case DW_OP_not:            push(machine, ~pop(machine)); break;
    case DW_OP_nop:
    case DW_OP_stack_value:    break;
    case DW_OP_abs:
        top = pop(machine);
        push(machine, as_signed(machine, top) < 0 ? -top : top);
        break;
    default:
        top = pop(machine);
        push(machine, combine(machine, op->atom, pop(machine), top));
    }
    // clang-format on
}

// Branches count bytes from the end of their own three.
static size_t branch_target(struct machine *machine, const Dwarf_Op *ops, size_t count,
                            const Dwarf_Op *branch)
{
    int64_t offset = (int64_t)branch->offset + 3 + (int16_t)branch->number;
    for (size_t i = 0; offset >= 0 && i < count; i++)
        if ((int64_t)ops[i].offset == offset)
            return i;
    machine->failed |= offset <= (int64_t)ops[count - 1].offset;
    return count;
}

bool expression_evaluate(const Dwarf_Op *ops, size_t count, struct frame_state *state,
                         uint64_t *result)
{
    struct machine machine = {.state = state};
    size_t next = 0;
    for (unsigned steps = 0; next < count && !machine.failed; steps++) {
        if (steps == MAX_STEPS)
            return false;
        const Dwarf_Op *op = &ops[next++];
        if (op->atom != DW_OP_skip && op->atom != DW_OP_bra)
            execute(&machine, op);
        else if (op->atom == DW_OP_skip || pop(&machine))
            next = branch_target(&machine, ops, count, op);
    }
    *result = pop(&machine);
    return !machine.failed;
}
