// Finds or adds the rows that several stored profiles can share. Private to this folder.
#pragma once

#include "host/profile/profile.h"

// Also gives the profile its rows 0.
struct merge *merge_new(struct profile *profile);
void merge_free(struct merge *merge);

const char *merge_text(struct merge *merge, const char *text);

// Returns as much of a sample's weight as keeps any sum of its metric far from overflowing.
uint64_t merge_weight(struct merge *merge, uint32_t metric, uint64_t weight);

// Each returns the row's index. Indexes in the arguments are the merged profile's.
uint32_t merge_metric(struct merge *merge, const Pb__Metric *metric);
uint32_t merge_label(struct merge *merge, const Pb__Label *label);
uint32_t merge_lineage(struct merge *merge, struct profile_lineage lineage);
uint32_t merge_source_file(struct merge *merge, const char *path);
uint32_t merge_module(struct merge *merge, const Pb__Module *module);
uint32_t merge_function(struct merge *merge, const Pb__Function *function, uint32_t module,
                        uint32_t source_file);
