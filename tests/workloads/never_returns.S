// Calls that never return and leave words on the stack, laid out as GCC does. It is read, not run.
#ifdef __x86_64__
#define WORD 8
#define SP %rsp
#else
#define WORD 4
#define SP %esp
#endif
#define GROW(words) sub $(words) * WORD, SP; .cfi_adjust_cfa_offset (words) * WORD
#define SHRINK(words) add $(words) * WORD, SP; .cfi_adjust_cfa_offset -(words) * WORD

    .text
    .globl _start
_start:
    .cfi_startproc
    GROW(3)
    test %eax, %eax
    jz 1f
    GROW(2)
    call format
    xor %eax, %eax
    call die
    nop
    nop
    .cfi_adjust_cfa_offset -2 * WORD
1:  SHRINK(3)
    ret
    .cfi_endproc

format:
    sub $(WORD), SP
    call leaf
    add $(WORD), SP
leaf:
    ret

die:
    hlt
