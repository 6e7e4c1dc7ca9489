#include "host/symbols/dwarf/cxx_names.h"

#include <dwarf.h>

#include "host/symbols/dwarf/die_walk.h"

// Bound one name, whose entries may refer to each other in a circle.
enum {
    MAX_STEPS = 512,
    MAX_NAME_BYTES = 1 << 16
};

struct cxx_names {
    GStringChunk *strings;
    GHashTable *walked_units; // Dwarf_CU
    GHashTable *places;       // address of an entry -> struct place
};

struct place {
    Dwarf_Die die;
    struct place *scope;    // NULL at the top
    unsigned ordinal;       // of an unnamed class among those of its scope, from 1
    unsigned unnamed_count; // of the classes in this scope
    bool is_lambda;
};

struct writer {
    struct cxx_names *names;
    GString *text;
    int steps_left;
};

// gcc's spelling, longest first, and the demangler's.
static const char *const integer_spellings[][2] = {
    {"long long unsigned int", "unsigned long long"},
    {"short unsigned int", "unsigned short"},
    {"long unsigned int", "unsigned long"},
    {"short int", "short"},
    {"long int", "long"},
};

struct cxx_names *cxx_names_new(GStringChunk *strings)
{
    struct cxx_names *names = g_new(struct cxx_names, 1);
    names->strings = strings;
    names->walked_units = g_hash_table_new(NULL, NULL);
    names->places = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return names;
}

void cxx_names_free(struct cxx_names *names)
{
    if (!names)
        return;
    g_hash_table_unref(names->places);
    g_hash_table_unref(names->walked_units);
    g_free(names);
}

static bool is_class(int tag)
{
    return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
           tag == DW_TAG_enumeration_type;
}

static bool note_place(void *context, Dwarf_Die *die, Dwarf_Die *parent)
{
    struct cxx_names *names = context;
    int tag = dwarf_tag(die);
    if (!is_class(tag) && tag != DW_TAG_namespace && tag != DW_TAG_subprogram &&
        tag != DW_TAG_lexical_block && tag != DW_TAG_typedef)
        return false;
    struct place *scope = g_hash_table_lookup(names->places, parent->addr);
    if (scope && dwarf_tag(&scope->die) == DW_TAG_lexical_block)
        scope = scope->scope;
    struct place *place = g_new(struct place, 1);
    *place = (struct place){.die = *die, .scope = scope};
    if (is_class(tag) && !dwarf_diename(die))
        place->ordinal = scope ? ++scope->unnamed_count : 1;
    if (tag == DW_TAG_subprogram && scope && scope->ordinal) {
        const char *name = dwarf_diename(die);
        scope->is_lambda |= name && g_str_has_prefix(name, "operator()");
    }
    g_hash_table_insert(names->places, die->addr, place);
    return true;
}

static struct place *find_place(struct cxx_names *names, Dwarf_Die *die)
{
    Dwarf_Die unit;
    if (g_hash_table_add(names->walked_units, die->cu) && dwarf_diecu(die, &unit, NULL, NULL))
        die_walk(&unit, note_place, names);
    return g_hash_table_lookup(names->places, die->addr);
}

static Dwarf_Die declaration_of(Dwarf_Die *die)
{
    return die_follow(die_follow(*die, DW_AT_abstract_origin), DW_AT_specification);
}

Dwarf_Attribute *cxx_names_enclosing_file(struct cxx_names *names, Dwarf_Die *function,
                                          Dwarf_Attribute *result)
{
    Dwarf_Die declaration = declaration_of(function);
    struct place *place = find_place(names, &declaration);
    for (; place && dwarf_tag(&place->die) != DW_TAG_namespace; place = place->scope)
        if (dwarf_attr_integrate(&place->die, DW_AT_decl_file, result))
            return result;
    return NULL;
}

// Returns `type`, or NULL for void.
static Dwarf_Die *type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type);
}

static void write_text(struct writer *writer, const char *text)
{
    if (writer->text->len < MAX_NAME_BYTES)
        g_string_append(writer->text, text);
}

static void write_parameters(struct writer *writer, Dwarf_Die *function);

static void write_qualified(struct writer *writer, Dwarf_Die *die)
{
    if (writer->steps_left-- <= 0)
        return;
    Dwarf_Die declaration = declaration_of(die);
    struct place *place = find_place(writer->names, &declaration);
    if (place && place->scope) {
        Dwarf_Die *scope = &place->scope->die;
        write_qualified(writer, scope);
        if (dwarf_tag(scope) == DW_TAG_subprogram && g_strcmp0(dwarf_diename(scope), "main") != 0)
            write_parameters(writer, scope);
        write_text(writer, "::");
    }
    const char *name = dwarf_diename(die);
    if (name)
        write_text(writer, name);
    else if (dwarf_tag(die) == DW_TAG_namespace)
        write_text(writer, "(anonymous namespace)");
    else // not the demangler's "{lambda(int)#1}", which counts differently
        g_string_append_printf(writer->text, "{%s#%u}",
                               place && place->is_lambda ? "lambda" : "unnamed",
                               place ? place->ordinal : 0);
}

// What follows the inner type, for the tags that only modify one.
static const char *type_suffix(int tag, bool is_outermost)
{
    switch (tag) {
    case DW_TAG_pointer_type:
        return "*";
    case DW_TAG_reference_type:
        return "&";
    case DW_TAG_rvalue_reference_type:
        return "&&";
    case DW_TAG_ptr_to_member_type:
        return " ::*";
    case DW_TAG_array_type:
        return " []";
    case DW_TAG_const_type: // on a parameter itself, it is no part of the signature
        return is_outermost ? "" : " const";
    case DW_TAG_volatile_type:
        return is_outermost ? "" : " volatile";
    case DW_TAG_restrict_type:
    case DW_TAG_typedef:
        return "";
    default:
        return NULL;
    }
}

static void write_type(struct writer *writer, Dwarf_Die *type, bool is_outermost)
{
    if (!type || writer->steps_left-- <= 0) {
        write_text(writer, type ? "?" : "void");
        return;
    }
    Dwarf_Die storage, *inner = type_of(type, &storage);
    int tag = dwarf_tag(type);
    const char *suffix = type_suffix(tag, is_outermost);
    bool names_inner =
        tag == DW_TAG_typedef && inner && is_class(dwarf_tag(inner)) && !dwarf_diename(inner);
    if (tag == DW_TAG_subroutine_type) {
        write_type(writer, inner, false);
        write_text(writer, " ");
        write_parameters(writer, type);
    } else if (suffix && !names_inner) {
        write_type(writer, inner, is_outermost && !*suffix);
        write_text(writer, suffix);
    } else {
        write_qualified(writer, type);
    }
}

static bool points_to_const(Dwarf_Die *this_parameter)
{
    Dwarf_Die type, pointer;
    return type_of(this_parameter, &type) && dwarf_peel_type(&type, &pointer) == 0 &&
           type_of(&pointer, &type) && dwarf_tag(&type) == DW_TAG_const_type;
}

struct parameter_list {
    struct writer *writer;
    unsigned count;
    bool is_const;
};

static bool write_parameter(void *context, Dwarf_Die *die, Dwarf_Die *parent G_GNUC_UNUSED)
{
    struct parameter_list *list = context;
    int tag = dwarf_tag(die);
    if (tag != DW_TAG_formal_parameter && tag != DW_TAG_unspecified_parameters)
        return tag == DW_TAG_GNU_formal_parameter_pack;
    if (dwarf_hasattr_integrate(die, DW_AT_artificial)) {
        list->is_const |= points_to_const(die);
        return false;
    }
    if (list->writer->steps_left <= 0)
        return false;
    Dwarf_Die type;
    write_text(list->writer, list->count++ ? ", " : "");
    if (tag == DW_TAG_formal_parameter)
        write_type(list->writer, type_of(die, &type), true);
    else
        write_text(list->writer, "...");
    return false;
}

static void write_parameters(struct writer *writer, Dwarf_Die *function)
{
    struct parameter_list list = {.writer = writer};
    Dwarf_Die declaration = declaration_of(function);
    write_text(writer, "(");
    die_walk(&declaration, write_parameter, &list);
    write_text(writer, list.is_const ? ") const" : ")");
}

static const char *intern_text(struct writer *writer)
{
    for (size_t i = 0; i < G_N_ELEMENTS(integer_spellings); i++)
        g_string_replace(writer->text, integer_spellings[i][0], integer_spellings[i][1], 0);
    return g_string_chunk_insert_const(writer->names->strings, writer->text->str);
}

struct function_name cxx_names_compose(struct cxx_names *names, Dwarf_Die *function)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct writer writer = {.names = names, .text = text, .steps_left = MAX_STEPS};
    struct function_name result;
    write_qualified(&writer, function);
    result.name = intern_text(&writer);
    // clang -gline-tables-only describes neither declarations nor parameters.
    Dwarf_Die declaration = declaration_of(function);
    if (dwarf_haschildren(&declaration) > 0 || dwarf_hasattr(&declaration, DW_AT_decl_line))
        write_parameters(&writer, function);
    result.full_name = intern_text(&writer);
    return result;
}
