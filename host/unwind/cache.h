// Finds the rule for an address, once.
#pragma once

#include "host/unwind/rules/rule.h"

// Must not outlive the binaries that it was asked about.
struct rule_cache;

struct rule_cache *rule_cache_new(void);
void rule_cache_free(struct rule_cache *cache);

// With `is_return`, `place` is the byte before a return address, mode bit and all. The rule lives
// as long as the cache, and is RULE_NONE when there is no binary or nothing is known.
const struct rule *rule_cache_get(struct rule_cache *cache, const struct arch *arch,
                                  const struct code_place *place, bool is_return);
