// Amounts as people write them in budgets: "4.2G", "16 MiB", "1e9", "25,557,032", "5%".
#pragma once

#include "support/diag.h"
#include "support/wide.h"

// An exact fraction, so that 4.2G is 4,200,000,000 and not the nearest double.
typedef struct {
  Wide numerator, denominator;
  bool is_percentage;
} Amount;

// False after an error.
bool amount_parse(const char *text, Diags *diags, Span span, Amount *amount);

// Rounded down. A percentage is taken of `whole`, which is not negative.
Wide amount_value(Amount amount, Wide whole);
