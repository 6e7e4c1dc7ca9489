// Rust's symbols of version 0. The grammar is that of RFC 2603, and each function reads and prints
// the production that it is named after.
#include <inttypes.h>
#include <string.h>

#include "host/symbols/languages/rust.h"

// Back-references let a short symbol expand exponentially, or for ever.
enum {
    MAX_DEPTH = 256,
    MAX_STEPS = 1 << 16,
    MAX_TEXT_BYTES = 1 << 16,
};

struct parser {
    const char *text; // after the _R
    size_t at, length;
    GString *out;
    bool failed, is_silent;
    unsigned depth, steps;
    uint64_t bound_lifetimes;
};

enum production {
    VALUE_PATH, // with generic arguments as ::<T>
    TYPE_PATH,
    OPEN_PATH, // the closing > of its generic arguments is left to the caller
    TYPE,
    CONSTANT,
};

static bool parse(struct parser *parser, enum production production);

static char next(struct parser *parser)
{
    parser->failed |= parser->at >= parser->length;
    return parser->failed ? 0 : parser->text[parser->at++];
}

static bool eat(struct parser *parser, char wanted)
{
    bool is_next = parser->at < parser->length && parser->text[parser->at] == wanted;
    parser->at += is_next;
    return is_next;
}

G_GNUC_PRINTF(2, 3) static void print(struct parser *parser, const char *format, ...)
{
    parser->failed |= parser->out->len > MAX_TEXT_BYTES || ++parser->steps > MAX_STEPS;
    if (parser->failed || parser->is_silent)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(parser->out, format, arguments);
    va_end(arguments);
}

// Whether a list that ends in E goes on. Prints the separator before all but its first item.
static bool has_item(struct parser *parser, size_t index, const char *separator)
{
    if (parser->failed || eat(parser, 'E'))
        return false;
    print(parser, "%s", index ? separator : "");
    return true;
}

static uint64_t base_62(struct parser *parser)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (eat(parser, '_'))
        return 0;
    uint64_t number = 0;
    while (!parser->failed && !eat(parser, '_')) {
        const char *digit = memchr(digits, next(parser), sizeof digits - 1);
        parser->failed |= !digit;
        number = number * 62 + (digit ? digit - digits : 0);
    }
    return number + 1;
}

static uint64_t optional_number(struct parser *parser, char tag)
{
    return eat(parser, tag) ? base_62(parser) + 1 : 0;
}

// Punycode (RFC 3492), with _ in place of its hyphen. Returns NULL if it is malformed.
static char *decode_punycode(const char *text)
{
    const char *hyphen = strrchr(text, '_'), *at = hyphen ? hyphen + 1 : text;
    g_autoptr(GArray) letters = g_array_new(true, false, sizeof(gunichar));
    for (const char *plain = text; hyphen && plain < hyphen; plain++)
        g_array_append_vals(letters, &(gunichar){(guchar)*plain}, 1);
    for (uint64_t code = 128, place = 0, bias = 72, damping = 700; *at; damping = 2, place++) {
        uint64_t delta = 0, weight = 1, k = 36;
        for (;; k += 36) {
            if (!(g_ascii_islower(*at) || g_ascii_isdigit(*at)) || weight > UINT32_MAX)
                return NULL;
            uint64_t digit = g_ascii_islower(*at) ? *at - 'a' : *at - '0' + 26;
            uint64_t threshold = k <= bias ? 1 : MIN(k - bias, 26);
            at++;
            delta += digit * weight;
            weight *= 36 - threshold;
            if (digit < threshold)
                break;
        }
        uint64_t count = letters->len + 1;
        code += (place + delta) / count;
        place = (place + delta) % count;
        if (code > 0x10ffff || !g_unichar_validate(code))
            return NULL;
        g_array_insert_vals(letters, place, &(gunichar){code}, 1);
        delta /= damping;
        delta += delta / count;
        for (k = 0; delta > 35 * 26 / 2; k += 36)
            delta /= 35;
        bias = k + 36 * delta / (delta + 38);
    }
    return g_ucs4_to_utf8((gunichar *)(void *)letters->data, letters->len, NULL, NULL, NULL);
}

// Never NULL.
static char *identifier(struct parser *parser)
{
    bool is_punycode = eat(parser, 'u');
    char first = next(parser);
    parser->failed |= !g_ascii_isdigit(first);
    size_t length = parser->failed ? 0 : first - '0';
    while (length && length <= parser->length && g_ascii_isdigit(parser->text[parser->at]))
        length = length * 10 + (parser->text[parser->at++] - '0');
    eat(parser, '_');
    // Decoding takes quadratic time.
    parser->failed |= length > parser->length - parser->at || (is_punycode && length > 1024);
    if (parser->failed)
        return g_strdup("");
    g_autofree char *text = g_strndup(parser->text + parser->at, length);
    parser->at += length;
    parser->steps += length / 16;
    char *decoded = is_punycode ? decode_punycode(text) : g_steal_pointer(&text);
    parser->failed |= !decoded;
    return decoded ?: g_strdup("");
}

static void print_lifetime(struct parser *parser, uint64_t index)
{
    uint64_t depth = parser->bound_lifetimes - index;
    parser->failed |= index > parser->bound_lifetimes;
    if (index && depth >= 26)
        print(parser, "'_%" PRIu64, depth);
    else
        print(parser, "'%c", index ? (int)('a' + depth) : '_');
}

static void binder(struct parser *parser)
{
    uint64_t count = optional_number(parser, 'G');
    for (uint64_t i = 0; i < count && !parser->failed; i++) {
        print(parser, i ? ", " : "for<");
        parser->bound_lifetimes++;
        print_lifetime(parser, 1);
    }
    print(parser, "%s", count ? "> " : "");
}

static void skip_path(struct parser *parser)
{
    bool was_silent = parser->is_silent;
    parser->is_silent = true;
    parse(parser, TYPE_PATH);
    parser->is_silent = was_silent;
}

static void nested_path(struct parser *parser, enum production production)
{
    char space = next(parser);
    parser->failed |= !g_ascii_isalpha(space);
    parse(parser, production);
    uint64_t number = optional_number(parser, 's');
    g_autofree char *name = identifier(parser);
    const char letter[] = {space, 0}, *kind = space == 'C'   ? "closure"
                                              : space == 'S' ? "shim"
                                                             : letter;
    if (g_ascii_isupper(space))
        print(parser, "::{%s%s%s#%" PRIu64 "}", kind, *name ? ":" : "", name, number);
    else if (*name)
        print(parser, "::%s", name);
}

// Returns whether it has left a < open.
static bool path(struct parser *parser, enum production production)
{
    enum production inner = production == VALUE_PATH ? VALUE_PATH : TYPE_PATH;
    char tag = next(parser);
    if (tag == 'C') {
        optional_number(parser, 's');
        g_autofree char *crate = identifier(parser);
        print(parser, "%s", crate);
    } else if (tag == 'N') {
        nested_path(parser, inner);
    } else if (tag == 'M' || tag == 'X' || tag == 'Y') {
        if (tag != 'Y') { // where the impl block is
            optional_number(parser, 's');
            skip_path(parser);
        }
        print(parser, "<");
        parse(parser, TYPE);
        if (tag != 'M') {
            print(parser, " as ");
            parse(parser, TYPE_PATH);
        }
        print(parser, ">");
    } else if (tag == 'I') {
        parse(parser, inner);
        print(parser, production == VALUE_PATH ? "::<" : "<");
        for (size_t i = 0; has_item(parser, i, ", "); i++)
            if (eat(parser, 'L'))
                print_lifetime(parser, base_62(parser));
            else
                parse(parser, eat(parser, 'K') ? CONSTANT : TYPE);
        print(parser, "%s", production == OPEN_PATH ? "" : ">");
    } else {
        parser->failed = true;
    }
    return tag == 'I';
}

static void function_type(struct parser *parser)
{
    uint64_t outer_lifetimes = parser->bound_lifetimes;
    binder(parser);
    print(parser, "%s", eat(parser, 'U') ? "unsafe " : "");
    if (eat(parser, 'K')) {
        g_autofree char *abi = eat(parser, 'C') ? g_strdup("C") : identifier(parser);
        print(parser, "extern \"%s\" ", g_strdelimit(abi, "_", '-'));
    }
    print(parser, "fn(");
    for (size_t i = 0; has_item(parser, i, ", "); i++)
        parse(parser, TYPE);
    print(parser, ")");
    if (!eat(parser, 'u')) {
        print(parser, " -> ");
        parse(parser, TYPE);
    }
    parser->bound_lifetimes = outer_lifetimes;
}

static void dyn_type(struct parser *parser)
{
    uint64_t outer_lifetimes = parser->bound_lifetimes;
    print(parser, "dyn ");
    binder(parser);
    for (size_t i = 0; has_item(parser, i, " + "); i++) {
        bool is_open = parse(parser, OPEN_PATH);
        for (; !parser->failed && eat(parser, 'p'); is_open = true) {
            g_autofree char *name = identifier(parser);
            print(parser, "%s%s = ", is_open ? ", " : "<", name);
            parse(parser, TYPE);
        }
        print(parser, "%s", is_open ? ">" : "");
    }
    parser->bound_lifetimes = outer_lifetimes;
    parser->failed |= !eat(parser, 'L');
    uint64_t lifetime = base_62(parser);
    if (lifetime) {
        print(parser, " + ");
        print_lifetime(parser, lifetime);
    }
}

static void type(struct parser *parser)
{
    static const char *const basic[26] = {"i8",   "bool",  "char",  "f64", "str", "f32", NULL,
                                          "u8",   "isize", "usize", NULL,  "i32", "u32", "i128",
                                          "u128", "_",     NULL,    NULL,  "i16", "u16", "()",
                                          "...",  NULL,    "i64",   "u64", "!"};
    char tag = next(parser);
    if (g_ascii_islower(tag) && basic[tag - 'a']) {
        print(parser, "%s", basic[tag - 'a']);
    } else if (tag == 'R' || tag == 'Q') {
        print(parser, "&");
        uint64_t lifetime = eat(parser, 'L') ? base_62(parser) : 0;
        if (lifetime)
            print_lifetime(parser, lifetime);
        print(parser, "%s%s", lifetime ? " " : "", tag == 'Q' ? "mut " : "");
        parse(parser, TYPE);
    } else if (tag == 'P' || tag == 'O') {
        print(parser, tag == 'P' ? "*const " : "*mut ");
        parse(parser, TYPE);
    } else if (tag == 'A' || tag == 'S') {
        print(parser, "[");
        parse(parser, TYPE);
        if (tag == 'A') {
            print(parser, "; ");
            parse(parser, CONSTANT);
        }
        print(parser, "]");
    } else if (tag == 'T') {
        size_t count = 0;
        for (print(parser, "("); has_item(parser, count, ", "); count++)
            parse(parser, TYPE);
        print(parser, count == 1 ? ",)" : ")");
    } else if (tag == 'F') {
        function_type(parser);
    } else if (tag == 'D') {
        dyn_type(parser);
    } else if (tag) {
        parser->at--;
        path(parser, TYPE_PATH);
    }
}

static void constant(struct parser *parser)
{
    char tag = next(parser);
    if (tag == 'p') {
        print(parser, "_");
        return;
    }
    print(parser, "%s", eat(parser, 'n') ? "-" : "");
    const char *digits = parser->text + parser->at;
    size_t count = strspn(digits, "0123456789abcdef");
    uint64_t number = g_ascii_strtoull(digits, NULL, 16);
    parser->at += count;
    parser->failed |= !eat(parser, '_') || !strchr("htmyojaslxnibc", tag);
    if (tag == 'b')
        print(parser, number ? "true" : "false");
    else if (tag == 'c' && number < 128 && g_ascii_isprint(number))
        print(parser, "'%c'", (int)number);
    else if (tag == 'c')
        print(parser, "'\\u{%" PRIx64 "}'", number);
    else if (count > 16)
        print(parser, "0x%.*s", (int)count, digits);
    else
        print(parser, "%" PRIu64, number);
}

// Any production may be a reference to an earlier one. Returns whether an OPEN_PATH is open.
static bool parse(struct parser *parser, enum production production)
{
    parser->failed |= parser->depth >= MAX_DEPTH || ++parser->steps > MAX_STEPS;
    if (parser->failed)
        return false;
    bool is_open = false;
    size_t start = parser->at;
    parser->depth++;
    if (eat(parser, 'B')) {
        uint64_t earlier = base_62(parser);
        size_t after = parser->at;
        parser->failed |= earlier >= start;
        parser->at = MIN(earlier, start);
        is_open = !parser->is_silent && parse(parser, production);
        parser->at = after;
    } else if (production == TYPE) {
        type(parser);
    } else if (production == CONSTANT) {
        constant(parser);
    } else {
        is_open = path(parser, production);
    }
    parser->depth--;
    return is_open;
}

bool rust_demangle_v0(const char *symbol, GString *out)
{
    if (!g_str_has_prefix(symbol, "_R"))
        return false;
    struct parser parser = {symbol + 2, 0, strcspn(symbol + 2, "."), .out = out};
    parse(&parser, VALUE_PATH);
    if (parser.at < parser.length) // the crate that made this instance
        skip_path(&parser);
    return !parser.failed && parser.at == parser.length;
}
