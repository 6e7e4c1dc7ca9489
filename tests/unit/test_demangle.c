#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "host/symbols/languages/demangle.h"

static void check(const char *symbol, const char *name, const char *full_name)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
    struct function_name result;
    demangle(strings, symbol, &result);
    assert_string_equal(result.name, name);
    assert_string_equal(result.full_name, full_name ? full_name : name);
}

static void cxx_has_a_short_and_a_full_name(void **state G_GNUC_UNUSED)
{
    check("_ZN5space8functionEi", "space::function", "space::function(int)");
    check("_ZNK4Grid5visitEPKc", "Grid::visit", "Grid::visit(char const*) const");
    check("_Z5twiceIlET_S0_", "twice<long>", "twice<long>(long)");
    check("_ZN12_GLOBAL__N_14workEv", "(anonymous namespace)::work",
          "(anonymous namespace)::work()");
    check("_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()",
          "main::{lambda(int)#1}::operator()(int) const");
    check("_Z4callIFivEEvPT_", "call<int ()>", "call<int ()>(int (*)())");
    check("_Znwm@plt", "operator new@plt", "operator new(unsigned long)@plt");
}

static void cxx_loses_only_its_return_type(void **state G_GNUC_UNUSED)
{
    check("_Z4findIiEPFvcET_", "find<int>", "find<int>(int)");
    check("_ZNKR1A3getIiEET_v", "A::get<int>", "A::get<int>() const &");
    check("_ZN1AcvPKcEv", "A::operator char const*", "A::operator char const*()");
    check("_ZN1AcvKiEv", "A::operator int const", "A::operator int const()");
    check("_ZStlsIcER1AS1_T_", "std::operator<< <char>", "std::operator<< <char>(A&, char)");
    check("_Z4nameB5cxx11v", "name[abi:cxx11]", "name[abi:cxx11]()");
    check("_ZThn8_N1A3runEi", "non-virtual thunk to A::run(int)", NULL);
    check("_ZN1A5countE", "A::count", NULL);
}

// The expected names are those of c++filt.
static void rust_v0_has_types_and_constants(void **state G_GNUC_UNUSED)
{
    check("_RNvXC3appINtB2_4GridRShENtB2_4Draw4draw", "<app::Grid<&[u8]> as app::Draw>::draw",
          NULL);
    check("_RNCNvC3app4mains_0", "app::main::{closure#1}", NULL);
    check("_RINvC3app1fTlEAhj10_Kb1_Kan7_E", "app::f::<(i32,), [u8; 16], true, -7>", NULL);
    check("_RINvC3app1fFG_UKCRL0_eEmE", "app::f::<for<'a> unsafe extern \"C\" fn(&'a str) -> u32>",
          NULL);
    check("_RINvC3app1fDNtB2_4Iterp4ItemhEL_E", "app::f::<dyn app::Iter<Item = u8>>", NULL);
    check("_RNvC3appu8gdel_5qa",
          "app::g\xc3\xb6"
          "del",
          NULL);
    check("_RNvB_1a", "_RNvB_1a", NULL); // it refers to itself
}

static void rust_loses_its_hash(void **state G_GNUC_UNUSED)
{
    check("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write", NULL);
    check("_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234", "core::fmt::write", NULL);
    check("_ZN45_$LT$app..Grid$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE",
          "<app::Grid as core::ops::Drop>::drop", NULL);
    check("_RNvNtCs1234_3app4grid5visit", "app::grid::visit", NULL);
    check("_RINvCs1234_3app5twicemEB2_.llvm.99", "app::twice::<u32>", NULL);
}

static void clones_take_the_name_of_their_source(void **state G_GNUC_UNUSED)
{
    check("work.constprop.0.isra.0", "work", NULL);
    check("work.part.0.cold", "work", NULL);
    check("work.cold.12", "work", NULL);
    check("work.lto_priv.0", "work", NULL);
    check("work.llvm.4711", "work", NULL);
    check("_ZL4worki.isra.0.cold", "work", "work(int)");
    check("_ZL4worki.17", "work", "work(int)");
}

static void other_dotted_names_stay_apart(void **state G_GNUC_UNUSED)
{
    check("work._omp_fn.1", "work._omp_fn.1", NULL);
    check("work._omp_fn.1.cold", "work._omp_fn.1", NULL);
    check("_Z4worki._omp_fn.0", "work._omp_fn.0", "work(int)._omp_fn.0");
    check("main.part", "main.part", NULL);
    check("main.init.0", "main.init.0", NULL);
}

static void what_is_not_mangled_is_unchanged(void **state G_GNUC_UNUSED)
{
    const char *symbols[] = {"", "i", "f", "_Z", "_ZN3foo", "_R", "_Rest", ".cold"};
    for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
        check(symbols[i], symbols[i], NULL);
}

// Each parameter is a pair of the one before, so the text doubles thirty times.
static void exponential_expansion_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) symbol = g_string_new("_Z1f1PIiiE");
    for (const char *id = "0123456789ABCDEFGHIJKLMNOPQRST"; *id; id++)
        g_string_append_printf(symbol, "S_IS%c_S%c_E", *id, *id);
    check(symbol->str, symbol->str, NULL);
    // As many references, but to a short type. This also needs the guard's next child.
    g_autoptr(GString) full_name = g_string_new("f(P");
    g_string_assign(symbol, "_Z1f1P");
    for (int i = 0; i < 30; i++) {
        g_string_append(symbol, "S_");
        g_string_append(full_name, ", P");
    }
    check(symbol->str, "f", g_string_append(full_name, ")")->str);
    check("_Z1f1PIiiES_IS0_S0_E", "f", "f(P<int, int>, P<P<int, int>, P<int, int> >)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cxx_has_a_short_and_a_full_name),
        cmocka_unit_test(cxx_loses_only_its_return_type),
        cmocka_unit_test(rust_v0_has_types_and_constants),
        cmocka_unit_test(rust_loses_its_hash),
        cmocka_unit_test(clones_take_the_name_of_their_source),
        cmocka_unit_test(other_dotted_names_stay_apart),
        cmocka_unit_test(what_is_not_mangled_is_unchanged),
        cmocka_unit_test(exponential_expansion_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
