#include <glib.h>

#include "host/base/architecture.h"

extern const struct architecture x86_64_architecture, i386_architecture, aarch64_architecture,
    arm_architecture, riscv64_architecture, mipsel_architecture, s390x_architecture;

const struct architecture *const architectures[] = {
    &x86_64_architecture,  &i386_architecture,   &aarch64_architecture, &arm_architecture,
    &riscv64_architecture, &mipsel_architecture, &s390x_architecture,   NULL,
};

const struct architecture *architecture_named(const char *name)
{
    const struct architecture *const *each = architectures;
    while (*each && !g_str_equal((*each)->name, name))
        each++;
    return *each;
}

const struct architecture *architecture_of_machine(const char *machine)
{
    const struct architecture *const *each = architectures;
    while (*each && !g_regex_match_simple((*each)->machines, machine, G_REGEX_RAW, 0))
        each++;
    return *each;
}

const struct architecture *architecture_of_elf(unsigned elf_machine)
{
    const struct architecture *const *each = architectures;
    while (*each && (*each)->elf_machine != elf_machine)
        each++;
    return *each;
}

const struct architecture *architecture_of_task(const struct architecture *kernel,
                                                unsigned word_size)
{
    return !kernel || kernel->word_size == word_size ? kernel
           : word_size == 4                          ? kernel->narrow
                                                     : NULL;
}
