// Text that came from a user or a target, on its way to a person.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Spells control characters, direction overrides and invalid UTF-8 as \xNN, so that the result is
// one line that cannot steer a terminal.
char *text_printable(const char *text);

// Whether its printable spelling holds `part`, in any case.
bool text_contains(const char *text, const char *part);

// How much of its start is printable ASCII, which needs no escaping and takes a column a byte.
size_t text_plain_length(const char *text);

// Terminal columns taken by printable text.
size_t text_width(const char *text);

// Shortens printable text to `width` columns by replacing its middle with "...".
char *text_shorten(const char *text, size_t width);

// Appends `text`, folded at spaces, with `first` and `rest` in front of its lines.
void text_wrap(GString *out, const char *text, const char *first, const char *rest, size_t width);

// The lines of a file as any editor saves it: after a byte-order mark, and ended by LF, CRLF or CR.
char **text_split_lines(const char *text);

// The same for a file. A NUL hides the rest of its own line only, as in OpenSSH. Returns NULL with
// errno.
char **text_read_lines(const char *path);

// As a shell would take it, in quotes only where it needs them.
char *text_quote(const char *word);

// As in "1.5 MiB".
char *text_of_bytes(double bytes);

// Reads a finite number that fills `text`.
bool text_to_number(const char *text, double *number);

// Reads true, false, on, off, yes, no, 1 or 0, in any case.
bool text_to_bool(const char *text, bool *value);
