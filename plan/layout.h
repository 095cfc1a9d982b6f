// The algebra of strides: views, reshapes and broadcasts that move nothing.
#pragma once

#include "ir/primitive.h"
#include "plan/plan.h"

// The axes of a tensor from the slowest in memory to the fastest.
typedef struct {
  int rank;
  int axes[MAX_RANK];
} AxisOrder;

AxisOrder order_row_major(int rank);
AxisOrder order_with_fastest(int rank, int axis);
// Axes of size 1 come first, and broadcast ones keep their place among the rest.
AxisOrder order_of(const Placed *tensor);
// An order for a copy of the tensor that can be reshaped to `shape`, near to its present one.
AxisOrder order_for_reshape(const Placed *tensor, Shape shape);

// Without gaps, and as yet without a buffer.
Placed layout_dense(Type type, AxisOrder order);
// A new temporary.
Placed plan_ordered_tensor(Plan *plan, Type type, AxisOrder order);

// By NumPy's rule.
Placed layout_broadcast(const Placed *tensor, Shape shape);
// Of a padded view, only the elements that are in bounds have a meaning.
Placed layout_view(const Placed *tensor, const ViewAttrs *view, Shape shape);
Placed layout_slice(const Placed *tensor, int axis, int64_t start, int64_t length);
// False if strides cannot express it.
bool layout_reshape(const Placed *tensor, Shape shape, Placed *result);
bool layout_equal(const Placed *a, const Placed *b);
