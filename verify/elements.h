// Reading tensors element by element.
#pragma once

#include "ir/tensor.h"

static inline double real_at(DType dtype, const void *data, int64_t index) {
  return dtype == DTYPE_F32 ? ((const float *)data)[index] : element_as_real(dtype, data, index);
}

static inline void set_real_at(DType dtype, void *data, int64_t index, double value) {
  if (dtype == DTYPE_F32) {
    ((float *)data)[index] = (float)value;
  } else {
    element_set_real(dtype, data, index, value);
  }
}

enum { MOST_WALKED = 3 };

// Visits the positions of a shape in row-major order, and keeps an offset into a few tensors.
typedef struct {
  int rank;
  int64_t dims[MAX_RANK], position[MAX_RANK];
  int64_t strides[MAX_RANK][MOST_WALKED], offsets[MOST_WALKED];
} Odometer;

Odometer odometer_over(Shape shape);
// Tensor `which` is row-major, and broadcasts to the shape or is larger than it.
void odometer_follow(Odometer *odometer, int which, Shape shape);

static inline void odometer_advance(Odometer *odometer) {
  for (int axis = odometer->rank - 1; axis >= 0; axis--) {
    bool wraps = ++odometer->position[axis] == odometer->dims[axis];
    int64_t steps = wraps ? 1 - odometer->dims[axis] : 1;
    for (int i = 0; i < MOST_WALKED; i++) {
      odometer->offsets[i] += steps * odometer->strides[axis][i];
    }
    if (!wraps) {
      return;
    }
    odometer->position[axis] = 0;
  }
}

// A row-major copy of elements that lie at these strides.
Tensor tensor_gathered(Arena *arena, Type type, const void *data, const int64_t *strides);
// Of those that are finite; 0 if none is.
double largest_magnitude(Tensor tensor);
