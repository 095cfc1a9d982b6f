// Quantities with units, as device files hold them: "19.5 TFLOP/s", "2039 GB/s", "80 GiB", "12 ps".
#pragma once

#include "support/arena.h"

typedef enum { QUANTITY_RATE, QUANTITY_BANDWIDTH, QUANTITY_BYTES, QUANTITY_SECONDS } Quantity;

// False unless the text is a finite number followed by a unit of that quantity.
bool quantity_parse(const char *text, Quantity quantity, double *value);
const char *quantity_text(Arena *arena, double value, Quantity quantity);
const char *quantity_example(Quantity quantity);
