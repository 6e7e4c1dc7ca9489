#include "proto/secrets.h"

#include <stdbool.h>
#include <string.h>

#include "proto/buffer.h"

#define QUOTES "\"'"
#define BLANKS " \t\n"

enum {
    MAX_NAME_BYTES = 64,
    MIN_TOKEN_BYTES = 20,  // a URL's user name of this length is a token
    MIN_TOKEN_CHANGES = 4, // between letters and digits
    MIN_PASSWORD_BYTES = 8,
};

enum character_class {
    CAPITAL,
    SMALL,
    DIGIT,
    SIGN,   // such as a password rule asks for
    AT,     // the same, but also in user@host
    JOINER, // of names, and in passwords too
    BASE64,
    OTHER,
    CLASS_COUNT
};

// Looked for in a name that has a dash before each of its parts, and a blank at its end.
static const char secret_parts[] =
    "passw\0secret\0credential\0passphrase\0pass \0passin \0passout \0"
    "pwd \0token \0key \0auth \0authorization \0cookie \0bearer \0"
    "-psk \0-pw \0-pin \0-jwt \0-sig \0signature \0hmac \0key-hex \0";

// Programs, as they begin, each with the short options that take a secret.
static const char short_options[] =
    "-openssl \0kK\0-mysql\0p\0-mariadb\0p\0-sshpass \0p\0"
    "-mosquitto-\0P\0-redis-\0a\0-curl \0uUb\0-zip \0P\0-unzip \0P\0"
    "-7z\0p\0-ipmitool \0P\0-snmp\0cAX\0-ldap\0w\0-smbclient \0U\0";

struct scan {
    const char *at;
    char *out;
    const char *letters; // of the program that was last named
    bool is_due;         // the next word is a secret
};

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

static bool is_letter(char byte)
{
    return (unsigned)(byte | ' ') - 'a' < 26;
}

static bool is_digit(char byte)
{
    return (unsigned)byte - '0' < 10;
}

static void copy(struct scan *scan, size_t length)
{
    while (length--)
        *scan->out++ = *scan->at++;
}

static void mask(struct scan *scan, size_t length)
{
    scan->at += length;
    scan->out = length ? stpcpy(scan->out, SECRETS_MASK) : scan->out;
}

// It ends at one of `ends`, unless it is in quotes.
static void mask_value(struct scan *scan, const char *ends)
{
    char quote[2] = {*scan->at};
    bool is_quoted = *ends && strspn(quote, QUOTES);
    copy(scan, is_quoted);
    size_t length = 0;
    while (!strchr(is_quoted ? quote : ends, scan->at[length]))
        length += 1 + (scan->at[length] == '\\' && scan->at[length + 1]);
    mask(scan, length);
}

// At the colon after a scheme or a user. A password may hold anything, so it reaches to the last
// '@'.
static void mask_in_url(struct scan *scan)
{
    copy(scan, strncmp(scan->at, "://", 3) == 0 ? 3 : 0);
    size_t length = strcspn(scan->at, BLANKS), user = strcspn(scan->at, ":@/");
    while (length && scan->at[--length] != '@')
        continue;
    if (user < length && scan->at[user] == ':') {
        copy(scan, user + 1);
        mask(scan, length - user - 1);
    } else if (user == length && length >= MIN_TOKEN_BYTES) {
        mask(scan, length);
    }
}

// Returns its length in the text, which may be 0.
static size_t read_name(const char *text, char name[MAX_NAME_BYTES])
{
    size_t length = 0, used = 1;
    name[0] = '-';
    for (char byte; (byte = text[length]); length++) {
        if (!is_letter(byte) && !strchr("-_.0123456789", byte))
            break;
        // Of a long one, the end matters. Digits do not.
        if (used == MAX_NAME_BYTES - 2)
            memmove(name, name + 1, --used);
        if (is_letter(byte) || byte < '0' || byte == '_' || !length)
            name[used++] = is_letter(byte) ? byte | ' ' : byte >= '0' && byte != '_' ? byte : '-';
    }
    memcpy(name + used, " ", 2);
    return length;
}

static bool looks_secret(const char *name)
{
    const char *part = secret_parts;
    while (*part && !strstr(name, part))
        part = after(part);
    return *part;
}

// `ends` is what ends a value: nothing, where the name begins a word.
static void take_name(struct scan *scan, const char *name, size_t length, const char *ends)
{
    const char *text = scan->at;
    bool is_option = *text == '-';
    // The value may follow the letter at once, but not in OpenSSL, whose long options have one
    // dash.
    bool is_short = is_option && length > 1 && strchr(scan->letters, text[1]) &&
                    (length == 2 || *scan->letters != 'k');
    for (const char *row = short_options; *row; row = after(after(row)))
        scan->letters = strncmp(name, row, strlen(row)) == 0 ? after(row) : scan->letters;
    copy(scan, is_short ? 2 : length);
    // curl takes a password after its user's name, and several letters behind one dash.
    bool is_curls = is_option && *scan->letters == 'u' &&
                    (text[1] == '-' ? !!strstr(name, "-user ") : !!strchr("uUb", text[length - 1]));
    if (!is_short && !is_curls && !looks_secret(name)) {
        if (*scan->at == ':')
            mask_in_url(scan);
        return;
    }
    // As in JSON, and in settings with blanks around the sign.
    bool is_spaced = scan->at[0] == ' ' && scan->at[1] == '=';
    copy(scan, is_spaced);
    copy(scan, *scan->at == '"' && scan->at[1] == ':');
    char separator = *scan->at;
    copy(scan, separator == '=' || separator == ':');
    size_t blanks = separator == '=' && !is_spaced ? 0 : strspn(scan->at, BLANKS);
    copy(scan, blanks);
    scan->is_due = is_option && !separator;
    if (separator == '=' || separator == ':' || is_short || (is_option && blanks))
        mask_value(scan, separator == ':' && blanks && *ends ? QUOTES "\n" : ends);
}

// Whether a word is a JSON web token, or is long, looks random, and is no option and no file. The
// parts of a name such as resnet50_int8_batch32_v2 count one by one, and those of a UUID together.
static bool is_token(const char *word, size_t length)
{
    if (length < MIN_TOKEN_BYTES || strchr("-/", *word))
        return false;
    size_t changes = 0, hex = strspn(word, "0123456789abcdefABCDEF-");
    for (const char *at = word; at < word + length; at++)
        if (is_letter(*at) || is_digit(*at))
            changes += is_digit(*at) ? is_letter(at[1]) : is_digit(at[1]);
        else if (!strchr(word[length - 1] == '=' ? "/=+-_" : "+-_", *at))
            return *at == '.' && strncmp(word, "eyJ", 3) == 0;
        else if (changes < MIN_TOKEN_CHANGES && hex < length && strchr("-_", *at))
            changes = 0;
    return changes >= MIN_TOKEN_CHANGES;
}

static enum character_class class_of(char byte)
{
    if (is_letter(byte))
        return byte & ' ' ? SMALL : CAPITAL;
    return is_digit(byte)            ? DIGIT
           : strchr("!#$&*?^", byte) ? SIGN
           : byte == '@'             ? AT
           : strchr("%_-", byte)     ? JOINER
           : strchr("/+", byte)      ? BASE64
                                     : OTHER;
}

// Whether a word mixes its characters as a password must, or as a key in Base64 does. Unlike in a
// path such as MyProject/DataSet, many of a key's capitals begin no word.
static bool is_mixed(const char *word, size_t length)
{
    size_t counts[CLASS_COUNT] = {0}, changes = 0, strays = 0;
    for (size_t i = 0; i < length; i++) {
        counts[class_of(word[i])]++;
        changes += class_of(word[i]) != class_of(word[i + 1]);
        strays += class_of(word[i]) == CAPITAL && class_of(word[i + 1]) != SMALL;
    }
    if (length < MIN_PASSWORD_BYTES || counts[OTHER] || !counts[SMALL] || *word == '-')
        return false;
    if (counts[BASE64])
        return length >= MIN_TOKEN_BYTES && strays > 1 && 5 * changes > 2 * length;
    return counts[DIGIT] && (counts[SIGN] || (counts[CAPITAL] && !counts[JOINER]));
}

static void mask_word(struct scan *scan, const char *word, bool is_program)
{
    scan->at = word;
    if (scan->is_due && strncmp(word, "--", 2) != 0)
        mask(scan, strlen(word));
    scan->is_due = false;
    while (*scan->at) {
        char name[MAX_NAME_BYTES];
        size_t length = read_name(scan->at, name);
        bool begins = scan->at == word ? !is_program : !!strchr(BLANKS QUOTES, scan->at[-1]);
        size_t whole = begins ? strcspn(scan->at, BLANKS QUOTES "&;") : 0;
        // An ampersand ends a word in a script, but not one that stands alone.
        if (begins && scan->at == word && is_mixed(word, strlen(word)))
            mask(scan, strlen(word));
        else if (is_token(scan->at, whole) || is_mixed(scan->at, whole))
            mask(scan, whole);
        else if (length)
            take_name(scan, name, length, scan->at == word ? "" : BLANKS QUOTES "&;");
        else
            copy(scan, 1);
    }
    *scan->out++ = '\0';
}

char **secrets_mask(char *const *words, size_t count)
{
    // At worst a word of one letter becomes the mask.
    size_t size = (count + 1) * sizeof *words;
    for (size_t i = 0; i < count; i++)
        size += 2 * strlen(words[i]) + sizeof SECRETS_MASK;
    char **masked = must_alloc(size);
    struct scan scan = {.out = (char *)(masked + count + 1), .letters = ""};
    for (size_t i = 0; i < count; i++) {
        masked[i] = scan.out;
        mask_word(&scan, words[i], !i);
    }
    return masked;
}
