// Interval arithmetic on one element. An interval holds every value that correct code may compute,
// however it rounds, fuses or reorders.
#pragma once

#include "ir/primitive.h"

#include <math.h>

// Both ends are NaN if the value must be. From −∞ to ∞, it may be anything, NaN too.
typedef struct {
  double low, high;
} Interval;

#define ANYTHING ((Interval){-INFINITY, INFINITY})

static inline bool interval_is_point(Interval x) {
  return x.low == x.high || (isnan(x.low) && isnan(x.high));
}

static inline bool interval_is_anything(Interval x) {
  return x.low == -INFINITY && x.high == INFINITY;
}

static inline bool interval_holds(Interval x, double value) {
  return isnan(value) ? isnan(x.low) || interval_is_anything(x) : x.low <= value && value <= x.high;
}

// Half the distance from 1 to the next float.
double unit_roundoff(DType dtype);
// Below this size, code may give 0.
double underflow_threshold(DType dtype);
// All the values of a type.
Interval interval_of_type(DType dtype);

// One PRIMITIVE_MAP.
typedef struct {
  ScalarOp scalar;
  DType compute, result;
  bool same_operands; // The two are one tensor, so they move together.
  bool as_written;    // No pass rearranges it, so a result that needs no rounding gets none.
} MapRule;

// Whether its results can be rounded.
bool map_rounds(const MapRule *rule);
Interval interval_of_map(const MapRule *rule, const Interval *operands);
