// Which choices among elements rounding can change, and which it cannot.
#include "verify/enclosing.h"

#include "ir/op.h"

static bool may_change_order(Interval a, Interval b) {
  bool apart = a.high < b.low || b.high < a.low;
  return !apart && !(interval_is_point(a) && interval_is_point(b));
}

// A position lies on a tie if another element among those that it was chosen from may rank either
// side of it.
void enclose_positions(Enclosing *e, Ints axes) {
  const Enclosure *x = &e->operands[0];
  run_node(e);
  if (!x->low) {
    return;
  }
  open_bounds(e);
  Shape line = x->type.shape, first = x->type.shape;
  for (int axis = 0, next = 0; axis < line.rank; axis++) {
    bool chosen_along = next < axes.count && axes.items[next] == axis;
    *(chosen_along ? &first : &line) =
        shape_with(e->scratch, chosen_along ? first : line, axis, size_of(1));
    next += chosen_along;
  }
  int64_t length = shape_element_count(line), *offsets = NEW_ARRAY(e->scratch, int64_t, length);
  Odometer along = odometer_within(x->type.shape, line, (Cut){0});
  for (int64_t i = 0; i < length; i++, odometer_advance(&along)) {
    offsets[i] = along.offsets[0];
  }
  Odometer at = odometer_within(x->type.shape, e->result.type.shape, (Cut){0});
  for (int i = 0; i < axes.count; i++) {
    at.strides[axes.items[i]][0] = 0;
  }
  for (int64_t i = 0, count = shape_element_count(e->result.type.shape); i < count;
       i++, odometer_advance(&at)) {
    int64_t chosen = element_as_integer(e->result.type.dtype, e->result.centre, i);
    Interval best = enclosure_at(x, at.offsets[0] + offsets[chosen]),
             tied = {(double)chosen, (double)chosen};
    for (int64_t other = 0; other < length; other++) {
      if (other != chosen &&
          may_change_order(best, enclosure_at(x, at.offsets[0] + offsets[other]))) {
        tied = (Interval){0, (double)length - 1};
      }
    }
    set_bounds(&e->result, i, tied);
  }
}

static bool is_extreme_of(const Value *extreme, const Value *x) {
  const Node *node = extreme->node;
  while (node->op->primitive == PRIMITIVE_RESHAPE) {
    node = node->inputs[0]->node;
  }
  if (node->op->primitive != PRIMITIVE_REDUCE || node->inputs[0] != x) {
    return false;
  }
  Combine combine = ((const ReduceAttrs *)node->attrs)->combine;
  return (combine == COMBINE_MAX || combine == COMBINE_MIN) &&
         shape_equal(node_shape(node), extreme->type.shape);
}

void settle_equality(Enclosing *e) {
  Value *const *inputs = e->node->inputs;
  int which = is_extreme_of(inputs[1], inputs[0]);
  if (!is_extreme_of(inputs[which], inputs[!which])) {
    return;
  }
  Shape extremes = inputs[which]->type.shape;
  int64_t *candidates = NEW_ARRAY(e->scratch, int64_t, shape_element_count(extremes));
  int64_t count = shape_element_count(e->result.type.shape);
  Odometer at = odometer_over(e->result.type.shape);
  odometer_follow(&at, 0, extremes);
  for (int64_t i = 0; i < count; i++, odometer_advance(&at)) {
    candidates[at.offsets[0]] += enclosure_at(&e->result, i).high != 0;
  }
  for (int64_t i = 0; i < count; i++, odometer_advance(&at)) {
    if (candidates[at.offsets[0]] == 1 && enclosure_at(&e->result, i).high != 0) {
      set_real_at(DTYPE_BOOL, e->result.centre, i, 1);
      set_bounds(&e->result, i, (Interval){1, 1});
    }
  }
}
