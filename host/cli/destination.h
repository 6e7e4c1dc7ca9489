// Where a report or an export goes: the file of -report-output or -o, or standard output.
#pragma once

#include <stdio.h>

#include "host/report/format/style.h"
#include "host/request/arguments.h"

// Plain text, with the width and colour that the destination allows.
struct style destination_style(const struct arguments *arguments);

// For output in parts. The file is opened for the first.
struct destination {
    const struct arguments *arguments;
    FILE *file;
    int cause; // of the first failure
};

// Suits a struct spillway.
void destination_add(void *context, const GString *bytes);
bool destination_finish(struct destination *destination, const GString *bytes, GError **error);

// All at once.
bool destination_write(const struct arguments *arguments, const GString *bytes, GError **error);
