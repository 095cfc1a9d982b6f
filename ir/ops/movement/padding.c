// `pad` and `roll`. Constant padding is one view; the rest join pieces of the tensor, axis by axis.
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/sources.h"

#include <math.h>

static const char *const pad_modes[] = {"constant", "reflect", "replicate", "circular", NULL};

typedef struct {
  Size before, after;
} Margins;

static Margins margins_of(const Node *node, int axis) {
  Shape pad = ((const PadAttrs *)node->attrs)->pad;
  int at = 2 * (node_input_shape(node, 0).rank - 1 - axis);
  return at < pad.rank ? (Margins){pad.dims[at], pad.dims[at + 1]} : (Margins){0};
}

// The widest margin that a mode can fill from `length` elements.
static Wide widest_margin(PadMode mode, Wide length) {
  if (mode == PAD_CONSTANT || (mode == PAD_REPLICATE && length > 0)) {
    return WIDE_MAX;
  }
  return mode == PAD_REFLECT && length > 0 ? length - 1 : length;
}

static Wide cropped_by(Size margin) {
  return margin.value < 0 ? -margin.value : 0;
}

static bool check_margins(Builder *b, const Node *node, int axis) {
  PadMode mode = ((const PadAttrs *)node->attrs)->mode;
  Shape x = node_input_shape(node, 0);
  Margins margins = margins_of(node, axis);
  Wide cropped = cropped_by(margins.before) + cropped_by(margins.after);
  if (cropped > shape_extent(x, axis)) {
    return ir_fail(b, "pad cannot crop %s elements from axis %d of %s",
                   wide_text(b->arena, cropped), axis, shape_text(b->arena, x));
  }
  Wide widest = widest_margin(mode, shape_extent(x, axis) - (mode == PAD_CIRCULAR ? cropped : 0));
  Size wider = margins.before.value > margins.after.value ? margins.before : margins.after;
  if (wider.value > widest) {
    return ir_fail(b, "%s padding on axis %d of %s can be at most %s, but is %s", pad_modes[mode],
                   axis, shape_text(b->arena, x), wide_text(b->arena, widest),
                   size_text(b->arena, wider));
  }
  return true;
}

static bool pad_infer(Builder *b, Node *node) {
  Shape pad = ((const PadAttrs *)node->attrs)->pad;
  Type x = node->inputs[0]->type;
  if (pad.rank % 2 != 0 || pad.rank > 2 * x.shape.rank) {
    return ir_fail(b, "pad needs a pair of sizes for each of the last axes of %s, but got %s",
                   shape_text(b->arena, x.shape), shape_text(b->arena, pad));
  }
  Size dims[MAX_RANK];
  for (int axis = 0; axis < x.shape.rank; axis++) {
    if (!check_margins(b, node, axis)) {
      return false;
    }
    Margins margins = margins_of(node, axis);
    Size added = size_add(b->calc, margins.before, margins.after);
    dims[axis] = size_add(b->calc, x.shape.dims[axis], added);
  }
  return ir_add_result(b, node, x.dtype, (Shape){x.shape.rank, dims});
}

static Value *pad_with_constant(Builder *b, const Node *node) {
  Walk walk = walk_whole(node_shape(node));
  for (int axis = 0; axis < walk.rank; axis++) {
    walk.start[axis] = size_times(b->calc, -1, margins_of(node, axis).before);
  }
  Value *x = node->inputs[0];
  Number value = ((const PadAttrs *)node->attrs)->value;
  if (dtype_is_float(x->type.dtype) || isnan(value) || (double)value == value) {
    walk.fill = (double)value;
    return ir_walk(b, x, &walk);
  }
  // A view's fill is a double, which would round this integer.
  Value *inside = ir_walk(b, ir_full(b, DTYPE_BOOL, x->type.shape, 1), &walk);
  Value *padded = ir_walk(b, x, &walk);
  return ir_where(b, inside, padded, ir_number_like(b, x, value));
}

static Value *crop(Builder *b, Value *x, int axis, Margins margins) {
  Size start = size_of(cropped_by(margins.before));
  Size removed = size_of(start.value + cropped_by(margins.after));
  return ir_narrow(b, x, axis, start, size_sub(b->calc, x->type.shape.dims[axis], removed));
}

static Value *margin_of(Builder *b, Value *x, int axis, PadMode mode, Size width, bool before) {
  Size length = x->type.shape.dims[axis];
  Walk walk = walk_whole(x->type.shape);
  walk.axes[axis].length = width;
  if (mode == PAD_REFLECT) {
    walk.start[axis] = before ? width : size_plus(b->calc, length, -2);
    walk.axes[axis].step = -1;
  } else if (mode == PAD_REPLICATE) {
    walk.start[axis] = before ? size_of(0) : size_plus(b->calc, length, -1);
    walk.axes[axis].step = 0;
  } else {
    walk.start[axis] = before ? size_sub(b->calc, length, width) : size_of(0);
  }
  return ir_walk(b, x, &walk);
}

static Value *pad_from_own_elements(Builder *b, Value *x, int axis, PadMode mode, Margins margins) {
  Value *middle = crop(b, x, axis, margins);
  if (b->failed) {
    return x;
  }
  Value *source = mode == PAD_CIRCULAR ? middle : x; // As in PyTorch, only a circle closes late.
  Value *parts[3];
  int count = 0;
  if (margins.before.value > 0) {
    parts[count++] = margin_of(b, source, axis, mode, margins.before, true);
  }
  parts[count++] = middle;
  if (margins.after.value > 0) {
    parts[count++] = margin_of(b, source, axis, mode, margins.after, false);
  }
  return ir_concat(b, parts, count, axis);
}

static void pad_decompose(Builder *b, const Node *node, Value **results) {
  PadMode mode = ((const PadAttrs *)node->attrs)->mode;
  if (mode == PAD_CONSTANT) {
    results[0] = pad_with_constant(b, node);
    return;
  }
  Value *y = node->inputs[0];
  for (int axis = 0; axis < y->type.shape.rank; axis++) {
    y = pad_from_own_elements(b, y, axis, mode, margins_of(node, axis));
  }
  results[0] = y;
}

const OpDef op_pad = {
    .name = "pad",
    .summary =
        "Adds margins before and after each axis, from the last backwards. Negative ones crop.",
    .params = PARAMS(
        OPERAND(x), ATTRIBUTE(PadAttrs, pad, PARAM_SIZES),
        ATTRIBUTE(PadAttrs, mode, PARAM_CHOICE, .fallback = "\"constant\"", .choices = pad_modes),
        ATTRIBUTE(PadAttrs, value, PARAM_NUMBER, .fallback = "0")),
    .attrs_size = sizeof(PadAttrs),
    .infer = pad_infer,
    .decompose = pad_decompose,
    .is_movement = true,
};

typedef struct {
  Shape shifts;
  Ints dims;
} RollAttrs;

static bool roll_infer(Builder *b, Node *node) {
  RollAttrs *attrs = node->attrs;
  Type x = node->inputs[0]->type;
  if (attrs->shifts.rank != attrs->dims.count) {
    return ir_fail(b, "roll needs one shift for each axis, but got shifts %s and dims %s",
                   shape_text(b->arena, attrs->shifts), ints_text(b->arena, attrs->dims));
  }
  int64_t *dims = COPY_ARRAY(b->arena, int64_t, attrs->dims.items, attrs->dims.count);
  for (int i = 0; i < attrs->dims.count; i++) {
    if (!ir_resolve_axis(b, node, &dims[i], x.shape.rank)) {
      return false;
    }
  }
  attrs->dims.items = dims;
  return ir_add_result(b, node, x.dtype, x.shape);
}

// `direction` is 1, or -1 to roll back.
static Value *rolled(Builder *b, const Node *node, Value *x, int direction) {
  const RollAttrs *attrs = node->attrs;
  for (int i = 0; i < attrs->dims.count; i++) {
    int axis = (int)attrs->dims.items[i];
    Size length = node_shape(node).dims[axis];
    if (length.value == 0 || size_is(size_mod(b->calc, attrs->shifts.dims[i], length), 0)) {
      continue;
    }
    Size tail = size_mod(b->calc, size_times(b->calc, direction, attrs->shifts.dims[i]), length);
    Size head = size_sub(b->calc, length, tail);
    Value *parts[2];
    parts[0] = ir_narrow(b, x, axis, head, tail);
    parts[1] = ir_narrow(b, x, axis, size_of(0), head);
    x = ir_concat(b, parts, 2, axis);
  }
  return x;
}

static void roll_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = rolled(b, node, node->inputs[0], 1);
}

static void roll_gradient(Gradients *g, const Node *node) {
  gradient_give(g, node, 0, rolled(g->builder, node, g->of_results[0], -1));
}

static const OpDef op_roll = {
    .name = "roll",
    .summary = "Shifts elements along each of `dims`; those that leave come in at the other end.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(RollAttrs, shifts, PARAM_SIZES),
                     ATTRIBUTE(RollAttrs, dims, PARAM_INTS)),
    .attrs_size = sizeof(RollAttrs),
    .infer = roll_infer,
    .decompose = roll_decompose,
    .gradient = roll_gradient,
    .is_movement = true,
};

const OpFamily padding_family = {.title = "Padding and rolling", .ops = OPS(&op_pad, &op_roll)};
