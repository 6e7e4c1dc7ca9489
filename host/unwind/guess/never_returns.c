#include "host/unwind/guess/never_returns.h"

#include <fnmatch.h>

#include "host/symbols/binary.h"

bool never_returns(const struct code *code, uint64_t addr)
{
    static const char *const patterns[] = {"abort@*",
                                           "exit@*",
                                           "_[eE]xit@*",
                                           "quick_exit@*",
                                           "pthread_exit@*",
                                           "thrd_exit@*",
                                           "err@*",
                                           "errx@*",
                                           "verr@*",
                                           "verrx@*",
                                           "longjmp@*",
                                           "_longjmp@*",
                                           "siglongjmp@*",
                                           "__longjmp_chk@*",
                                           "__assert*",
                                           "__*_fail@*",
                                           "_Unwind_Resume@*",
                                           "__cxa_*throw*",
                                           "__cxa_bad_*",
                                           "__cxa_call_*",
                                           "_ZSt9terminatev@*",
                                           "_ZSt??__throw_*",
                                           "g_assertion_message_expr@*"};
    const char *name = code->binary ? binary_symbol_at(code->binary, addr) : NULL;
    if (!name || !g_str_has_suffix(name, "@plt"))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}
