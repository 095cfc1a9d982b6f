// The algebra of strides: views, reshapes and broadcasts that move nothing.
#include "plan/layout.h"

#include <stdlib.h>

AxisOrder order_row_major(int rank) {
  return order_with_fastest(rank, rank - 1);
}

AxisOrder order_with_fastest(int rank, int axis) {
  AxisOrder order = {.rank = rank};
  for (int i = 0; i < rank; i++) {
    order.axes[i] = i == rank - 1 ? axis : i + (i >= axis);
  }
  return order;
}

// Falling keys. An axis whose key is 0 stays behind the axis before it.
static AxisOrder order_by_keys(int rank, const int64_t *keys) {
  AxisOrder order = {.rank = rank};
  int64_t filled[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    int64_t before = axis > 0 ? filled[axis - 1] : INT64_MAX;
    filled[axis] = keys[axis] != 0 ? keys[axis] : before;
    int at = axis;
    for (; at > 0 && filled[order.axes[at - 1]] < filled[axis]; at--) {
      order.axes[at] = order.axes[at - 1];
    }
    order.axes[at] = axis;
  }
  return order;
}

AxisOrder order_of(const Placed *tensor) {
  int64_t keys[MAX_RANK];
  int64_t previous = INT64_MAX;
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->dims[axis] > 1 && tensor->strides[axis] != 0) {
      previous = llabs(tensor->strides[axis]);
    }
    keys[axis] = tensor->dims[axis] > 1 ? previous : INT64_MAX;
  }
  return order_by_keys(tensor->rank, keys);
}

// A run of axes of a tensor, and the run of axes of its new shape that hold the same elements.
typedef struct {
  int begin, end, new_begin, new_end;
} Run;

// The shortest run after the given one. False at the end.
static bool next_run(const Placed *tensor, Shape shape, Run *run) {
  *run = (Run){run->end, run->end, run->new_end, run->new_end};
  int64_t elements = 1;
  int64_t new_elements = 1;
  while (elements == 1 || elements != new_elements) {
    if (elements > new_elements) {
      new_elements *= shape_extent(shape, run->new_end++);
    } else if (run->end < tensor->rank) {
      elements *= tensor->dims[run->end++];
    } else {
      return false;
    }
  }
  return true;
}

AxisOrder order_for_reshape(const Placed *tensor, Shape shape) {
  int64_t keys[MAX_RANK] = {0};
  for (Run run = {0}; next_run(tensor, shape, &run);) {
    int64_t *least = &keys[run.begin];
    for (int axis = run.begin; axis < run.end; axis++) {
      int64_t stride = tensor->dims[axis] > 1 ? llabs(tensor->strides[axis]) : 0;
      if (stride != 0 && (*least == 0 || stride < *least)) {
        *least = stride;
      }
    }
  }
  return order_by_keys(tensor->rank, keys);
}

// The same place with other dims, and all strides 0.
static Placed with_shape(const Placed *tensor, Shape shape) {
  Placed result = {.buffer = tensor->buffer,
                   .offset = tensor->offset,
                   .dtype = tensor->dtype,
                   .rank = shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) {
    result.dims[axis] = shape_extent(shape, axis);
  }
  return result;
}

Placed layout_dense(Type type, AxisOrder order) {
  Placed result = with_shape(&(Placed){.dtype = type.dtype}, type.shape);
  int64_t stride = 1;
  for (int i = order.rank - 1; i >= 0; i--) {
    result.strides[order.axes[i]] = stride;
    stride *= result.dims[order.axes[i]];
  }
  return result;
}

Placed plan_ordered_tensor(Plan *plan, Type type, AxisOrder order) {
  Placed result = layout_dense(type, order);
  result.buffer = plan_tensor(plan, type).buffer;
  return result;
}

Placed layout_broadcast(const Placed *tensor, Shape shape) {
  Placed result = with_shape(tensor, shape);
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->dims[axis] > 1) {
      result.strides[axis + shape.rank - tensor->rank] = tensor->strides[axis];
    }
  }
  return result;
}

Placed layout_view(const Placed *tensor, const ViewAttrs *view, Shape shape) {
  Placed result = with_shape(tensor, shape);
  for (int from = 0; from < tensor->rank; from++) {
    result.offset += shape_extent(view->start, from) * tensor->strides[from];
    for (int axis = 0; axis < shape.rank; axis++) {
      // The step of an axis with one position may be anything, also too large to multiply.
      if (result.dims[axis] > 1) {
        result.strides[axis] += view->step.items[from * shape.rank + axis] * tensor->strides[from];
      }
    }
  }
  return result;
}

Placed layout_slice(const Placed *tensor, int axis, int64_t start, int64_t length) {
  Placed result = *tensor;
  result.offset += start * tensor->strides[axis];
  result.dims[axis] = length;
  return result;
}

// The stride of the one axis that a run's axes amount to, if they do.
static bool run_stride(const Placed *tensor, Run run, int64_t *stride) {
  *stride = tensor->strides[run.end - 1];
  int64_t expected = *stride;
  for (int axis = run.end - 1; axis >= run.begin; axis--) {
    if (tensor->dims[axis] > 1 && tensor->strides[axis] != expected) {
      return false;
    }
    expected *= tensor->dims[axis];
  }
  return true;
}

bool layout_reshape(const Placed *tensor, Shape shape, Placed *result) {
  Placed reshaped = with_shape(tensor, shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    reshaped.strides[axis] = 1;
  }
  for (Run run = {0}; placed_elements(tensor) > 0 && next_run(tensor, shape, &run);) {
    int64_t stride;
    if (!run_stride(tensor, run, &stride)) {
      return false;
    }
    for (int axis = run.new_end - 1; axis >= run.new_begin; axis--) {
      reshaped.strides[axis] = stride;
      stride *= reshaped.dims[axis];
    }
  }
  *result = reshaped;
  return true;
}

bool layout_equal(const Placed *a, const Placed *b) {
  bool equal = a->buffer == b->buffer && a->offset == b->offset && a->rank == b->rank;
  for (int axis = 0; equal && axis < a->rank; axis++) {
    equal = a->dims[axis] == b->dims[axis] &&
            (a->dims[axis] == 1 || a->strides[axis] == b->strides[axis]);
  }
  return equal;
}
