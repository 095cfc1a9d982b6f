// Rules for views, reshapes and concats. Neighbouring ones merge, and maps move ahead of those that
// only rearrange, so that they meet the kernel that computes their operand.
#include "passes/transform/simplify/simplifier.h"

#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"

enum { MOST_REARRANGEMENTS = 4 };

Value *simple_reshape(Simplifier *s, Value *x, Shape shape) {
  if (value_is(x, PRIMITIVE_RESHAPE) && !shape_equal(x->type.shape, shape)) {
    x = x->node->inputs[0];
  }
  return shape_equal(x->type.shape, shape) ? x : share(s, ir_reshape(s->b, x, shape));
}

int64_t step_of(const ViewAttrs *view, Shape y, int x_axis, int y_axis) {
  return shape_extent(y, y_axis) == 1 ? 0 : view->step.items[x_axis * y.rank + y_axis];
}

// Whether the view only permutes, and adds or drops axes of size 1. If so, gives for each axis of x
// the axis of y that it becomes, or -1 if its size is 1.
static bool find_permutation(const ViewAttrs *view, Shape x, Shape y, int *axes) {
  uint32_t taken = 0;
  for (int from = 0; from < x.rank; from++) {
    axes[from] = -1;
    for (int axis = 0; axis < y.rank; axis++) {
      int64_t step = step_of(view, y, from, axis);
      if (step != 0 && (step != 1 || axes[from] >= 0 || (taken >> axis & 1))) {
        return false;
      }
      axes[from] = step != 0 ? axis : axes[from];
      taken |= (uint32_t)step << axis;
    }
    int64_t extent = axes[from] < 0 ? 1 : shape_extent(y, axes[from]);
    if (extent != shape_extent(x, from) || shape_extent(view->start, from) != 0) {
      return false;
    }
  }
  return shape_element_count(x) == shape_element_count(y);
}

static bool keeps_order(const ViewAttrs *view, Shape x) {
  int axes[MAX_RANK];
  if (!find_permutation(view, x, view->shape, axes)) {
    return false;
  }
  for (int from = 0, last = -1; from < x.rank; from++) {
    if (axes[from] >= 0 && axes[from] < last) {
      return false;
    }
    last = axes[from] >= 0 ? axes[from] : last;
  }
  return true;
}

static ViewAttrs compose_views(Simplifier *s, const ViewAttrs *inner, const ViewAttrs *outer) {
  int rows = inner->start.rank;
  int columns = outer->shape.rank;
  Size *start = COPY_ARRAY(s->work, Size, inner->start.dims, rows);
  int64_t *steps = NEW_ARRAY(s->work, int64_t, rows * columns);
  for (int row = 0; row < rows; row++) {
    for (int middle = 0; middle < inner->shape.rank; middle++) {
      int64_t step = step_of(inner, inner->shape, row, middle);
      start[row] = size_of(start[row].value + (Wide)step * shape_extent(outer->start, middle));
      for (int column = 0; column < columns; column++) {
        steps[row * columns + column] += step * step_of(outer, outer->shape, middle, column);
      }
    }
  }
  return (ViewAttrs){.shape = outer->shape,
                     .start = {rows, start},
                     .step = {rows * columns, steps},
                     .padded = inner->padded,
                     .fill = inner->fill};
}

Value *simple_view(Simplifier *s, Value *x, const ViewAttrs *view) {
  ViewAttrs merged = *view;
  if (value_is(x, PRIMITIVE_VIEW) && !view->padded) {
    merged = compose_views(s, x->node->attrs, view);
    x = x->node->inputs[0];
  }
  return keeps_order(&merged, x->type.shape) ? simple_reshape(s, x, merged.shape)
                                             : share(s, ir_view(s->b, x, &merged));
}

// Undoes a permutation on a value that broadcasts to the permuted shape, whose rank is `y_rank`.
static Value *permute_back(Simplifier *s, Value *value, const int *axes, int x_rank, int y_rank) {
  int rank = value->type.shape.rank;
  Size dims[MAX_RANK];
  int64_t *steps = NEW_ARRAY(s->work, int64_t, rank * x_rank);
  for (int axis = 0; axis < x_rank; axis++) {
    int own = axes[axis] - (y_rank - rank);
    bool present = axes[axis] >= 0 && own >= 0;
    dims[axis] = present ? value->type.shape.dims[own] : size_of(1);
    if (present) {
      steps[own * x_rank + axis] = 1;
    }
  }
  ViewAttrs view = {.shape = {x_rank, dims},
                    .start = {rank, NEW_ARRAY(s->work, Size, rank)},
                    .step = {rank * x_rank, steps}};
  return simple_view(s, value, &view);
}

Value *unview_as_view(Simplifier *s, Value *y) {
  Shape x = node_shape(s->node);
  int axes[MAX_RANK];
  return find_permutation(s->node->attrs, x, y->type.shape, axes)
             ? permute_back(s, y, axes, x.rank, y->type.shape.rank)
             : NULL;
}

// The dims that a value which broadcasts to `from` needs in order to broadcast likewise to `to`, a
// reshape of that. False if an axis of `to` would be broadcast only in part.
static bool reshaped_broadcast(Shape value, Shape from, Shape to, Size *dims) {
  int axis = 0;
  int64_t left = 1; // Of a run of axes of `from` that are all broadcast, or none of them.
  bool broadcast = false;
  for (int i = 0; i < to.rank; i++) {
    int64_t extent = shape_extent(to, i);
    for (; left % extent != 0; axis++) {
      int own = axis - (from.rank - value.rank);
      bool missing = own < 0 || shape_extent(value, own) == 1;
      if (shape_extent(from, axis) > 1) {
        if (left > 1 && missing != broadcast) {
          return false;
        }
        broadcast = missing;
        left *= shape_extent(from, axis);
      }
    }
    left /= extent;
    dims[i] = size_of(broadcast ? 1 : extent);
  }
  return true;
}

static bool is_rearrangement(const Value *value, int *axes) {
  const Node *node = value->node;
  return value_is(value, PRIMITIVE_RESHAPE) ||
         (value_is(value, PRIMITIVE_VIEW) &&
          find_permutation(node->attrs, node_input_shape(node, 0), value->type.shape, axes));
}

// The value that it is a rearrangement of.
static const Value *core_of(const Value *value) {
  int axes[MAX_RANK];
  for (int i = 0; i < MOST_REARRANGEMENTS && is_rearrangement(value, axes); i++) {
    value = value->node->inputs[0];
  }
  return value;
}

// Of the operands that are not broadcast, the one that was computed last.
static Value *latest_operand(Simplifier *s, Value **operands) {
  int64_t elements = shape_element_count(node_shape(s->node));
  Value *latest = NULL;
  for (int i = 0; i < s->node->input_count; i++) {
    if (value_elements(operands[i]) == elements && !is_fixed(s, operands[i]) &&
        (!latest || core_of(operands[i])->id > core_of(latest)->id)) {
      latest = operands[i];
    }
  }
  for (int i = 0; latest && i < s->node->input_count; i++) {
    Shape both;
    shape_broadcast(s->work, latest->type.shape, operands[i]->type.shape, &both);
    latest = both.rank == latest->type.shape.rank ? latest : NULL;
  }
  return latest;
}

Value *map_before_rearranging(Simplifier *s, Value **operands) {
  int axes[MAX_RANK];
  const Value *latest = latest_operand(s, operands);
  if (!latest || !is_rearrangement(latest, axes) || facts_of(s, latest)->needed_as_is) {
    return NULL;
  }
  const Value *core = core_of(latest);
  if (!(value_is(core, PRIMITIVE_MAP) || node_is_contraction(core->node)) ||
      core->node->phase != s->node->phase) {
    return NULL;
  }
  Shape before = node_input_shape(latest->node, 0);
  Shape after = latest->type.shape;
  bool is_view = value_is(latest, PRIMITIVE_VIEW);
  Value *moved[3];
  for (int i = 0; i < s->node->input_count; i++) {
    Size dims[MAX_RANK];
    if (operands[i] == latest) {
      moved[i] = latest->node->inputs[0];
    } else if (operands[i]->type.shape.rank == 0) {
      moved[i] = operands[i];
    } else if (is_view) {
      moved[i] = permute_back(s, operands[i], axes, before.rank, after.rank);
    } else if (reshaped_broadcast(operands[i]->type.shape, after, before, dims)) {
      moved[i] = simple_reshape(s, operands[i], (Shape){before.rank, dims});
    } else {
      return NULL;
    }
  }
  Value *result = simple_map(s, moved);
  return is_view ? simple_view(s, result, latest->node->attrs) : simple_reshape(s, result, after);
}

static Text concat_key(Simplifier *s, Value **parts, int count) {
  int64_t head[] = {PRIMITIVE_CONCAT, ((const ConcatAttrs *)s->node->attrs)->dim};
  Text key = text_new(s->work);
  text_add_bytes(&key, head, sizeof head);
  text_add_bytes(&key, parts, (size_t)count * sizeof(Value *));
  return key;
}

// A concat that extends an earlier one is built on that, so that all can share one buffer.
Value *simple_concat(Simplifier *s, Value **parts) {
  int count = s->node->input_count;
  if (count == 1) {
    return parts[0];
  }
  Text key = concat_key(s, parts, count - 1);
  Value *start = map_get_bytes(&s->shared, key.bytes, key.length);
  Value *result = start ? ir_apply(s->b, s->node->op, s->node->attrs, start, parts[count - 1])
                        : node_result(ir_clone(s->b, s->node, parts));
  key = concat_key(s, parts, count);
  map_put_bytes(s->work, &s->shared, key.bytes, key.length, result);
  return result;
}
