// What the parts of a conversion share. All is the conversion's.
#pragma once

#include "host/finalize/tables/account.h"
#include "host/finalize/tables/stacks.h"
#include "host/finalize/tables/threads.h"

struct finalize_context {
    struct builder *builder;
    struct modules *modules;
    struct stacks *stacks;
    struct threads *threads;
    struct account *account;
};
