// Two reports of one model differ if they were counted under different options, such as `--dtype`.
// A diff must not pass that off as a change in the model.
#pragma once

#include "report/checks/query.h"

// If any differ, adds `options` to the diff, with `{old, new}` under the key of each, and warns.
void counting_options_compare(Tree *diff, const Tree *old, const Tree *new, Diags *diags);
// The first entry of the diff's `options` that moves this figure of the report, or null.
const Tree *counting_option_that_moves(const Tree *diff, const Tree *report, const char *key,
                                       const Found *figure);
// "--weight-dtype" for "weight_dtype".
const char *option_flag(Arena *arena, const char *key);
