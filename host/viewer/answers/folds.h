// Chooses the rows of a tree that is shown as a table, whose rows fold.
#pragma once

#include "host/viewer/answers/nodes.h"

// Shows the children of the rows that are open, in the order asked for, and the way to the selected
// row, which it returns in `*selected`. That is NULL if no row matches a search. `matches` is NULL
// without a search, and otherwise says which names it finds.
bool folds_show(const struct nodes *nodes, const struct request *request, const bool *matches,
                struct tree_node **selected, GError **error);
