// What changed between two cost reports.
#pragma once

#include "support/diag.h"
#include "support/tree.h"

// False, with an error at the place, unless it is a cost report of a schema that netc can read.
bool saved_report_check(const Source *source, const Tree *document, Diags *diags);

// Fills `diff` with `options`, `settings`, `total`, `ops` and `unchanged`.
void diff_reports(Tree *diff, const Tree *old, const Tree *new, Diags *diags);

typedef enum { GROWTH_ALLOWED, GROWTH_EXCESSIVE, GROWTH_BAD_LIMIT } GrowthVerdict;

// Adds an entry to the diff's `max_increase`, and records an error unless the growth is allowed.
// `limit` is an amount, or a percentage of the old figure.
GrowthVerdict diff_check_growth(Tree *diff, const Tree *old, const Tree *new, const char *key,
                                const char *limit, Diags *diags);
