// What a formula in one symbol does while that symbol runs over many integers. The time that this
// takes does not grow with their number, unless a formula divides by something that changes.
#pragma once

#include "ir/sizes/size.h"

typedef struct {
  int64_t first, count;
} Stretch;

// ⌊size × (numerator / denominator)^times⌋, for a ratio from 0 up to 1 and sizes that are not
// negative.
Size size_decayed(Calc *calc, Size size, Size numerator, int64_t denominator, Size times);

// WIDE_OVERFLOW if it is too large, or would take too long to find.
Wide size_sum_over(Calc *calc, Size formula, Stretch stretch);

typedef struct {
  Wide least, most; // WIDE_OVERFLOW as above.
  int64_t least_at, most_at;
} Extremes;

// The stretch must not be empty.
Extremes size_extremes_over(Calc *calc, Size formula, Stretch stretch);
