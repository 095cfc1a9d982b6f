#include "verify/elements.h"

#include <math.h>
#include <string.h>

Odometer odometer_over(Shape shape) {
  Odometer odometer = {.rank = shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) {
    odometer.dims[axis] = shape_extent(shape, axis);
  }
  return odometer;
}

void odometer_follow(Odometer *odometer, int which, Shape shape) {
  int64_t stride = 1;
  for (int back = 1; back <= shape.rank; back++) {
    int64_t extent = shape_extent(shape, -back);
    odometer->strides[odometer->rank - back][which] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
}

Tensor tensor_gathered(Arena *arena, Type type, const void *data, const int64_t *strides) {
  int64_t count = shape_element_count(type.shape), size = (int64_t)dtype_bytes(type.dtype);
  char *copy = arena_alloc(arena, (size_t)count, (size_t)size);
  Odometer from = odometer_over(type.shape);
  for (int axis = 0; axis < from.rank; axis++) {
    from.strides[axis][0] = strides[axis] * size;
  }
  for (int64_t i = 0; i < count; i++, odometer_advance(&from)) {
    memcpy(copy + i * size, (const char *)data + from.offsets[0], (size_t)size);
  }
  return (Tensor){type, copy};
}

double largest_magnitude(Tensor tensor) {
  double largest = 0;
  for (int64_t i = 0, count = shape_element_count(tensor.type.shape); i < count; i++) {
    double size = fabs(real_at(tensor.type.dtype, tensor.data, i));
    largest = size > largest && size < INFINITY ? size : largest;
  }
  return largest;
}
