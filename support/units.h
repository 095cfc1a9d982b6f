// Numbers with prefixes and units, read and written.
#pragma once

#include "support/diag.h"
#include "support/wide.h"

// For people to read.

// Three digits and a decimal prefix: "4.09 G".
const char *scaled_text(Arena *arena, double number);
// "97.5 MiB"
const char *bytes_text(Arena *arena, Wide bytes);
// Three digits and a unit: "41.2 µs", "3.10 ms", "1.25 s".
const char *duration_text(Arena *arena, double milliseconds);

// A measurement, which always has a unit: "19.5 TFLOP/s", "2039 GB/s", "80 GiB", "12 ps".
typedef enum { QUANTITY_RATE, QUANTITY_BANDWIDTH, QUANTITY_BYTES, QUANTITY_SECONDS } Quantity;

// False unless the text is a finite number followed by a unit of that quantity.
bool quantity_parse(const char *text, Quantity quantity, double *value);
const char *quantity_text(Arena *arena, double value, Quantity quantity);
const char *quantity_example(Quantity quantity);

// A limit on a count: "4.2G", "16 MiB", "1e9", "25,557,032", "5%". It is an exact fraction, so that
// 4.2G is 4,200,000,000 and not the nearest double.
typedef struct {
  Wide numerator, denominator;
  bool is_percentage;
} Amount;

// False after an error.
bool amount_parse(const char *text, Diags *diags, Span span, Amount *amount);

// Rounded down. A percentage is taken of `whole`, which is not negative.
Wide amount_value(Amount amount, Wide whole);
