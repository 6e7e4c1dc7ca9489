// What is made from the tables of options, analyses, reports and exports when sonde is built.
#pragma once

#include <glib.h>

struct name {
    const char *name, *description; // the description may be NULL
};

// What can follow an action: an array of struct name.
GArray *describe_names(int action);

void man_page_write(GString *out);

// Associative arrays that bash and zsh both read. complete.sh says what they hold.
void shell_tables_write(GString *out);

// Copies docs/vtune.md, making anew each table that follows a line such as `<!-- table: ignored
// -->`.
void vtune_tables_update(GString *out, const char *page);
