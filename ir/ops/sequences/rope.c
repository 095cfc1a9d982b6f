// Rotary positions: pairs of features turn by angles that grow with the position.
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/ops/sequences.h"
#include "ir/sources.h"

static bool rope_infer(Builder *b, Node *node) {
  const RopeAttrs *attrs = node->attrs;
  if (!ir_require_sequence(b, node)) {
    return false;
  }
  Shape x = node_input_shape(node, 0);
  if (2 * (int64_t)attrs->frequencies.count > shape_extent(x, -1)) {
    return ir_fail(b, "rope's %d frequencies turn a pair of features each, but %s has %s",
                   attrs->frequencies.count, shape_text(b->arena, x),
                   size_text(b->arena, shape_dim(x, -1)));
  }
  if (attrs->frequencies.count == 0 && shape_extent(x, -1) % 2 != 0) {
    return ir_fail(b, "rope rotates the two halves of the features, but %s has %s",
                   shape_text(b->arena, x), size_text(b->arena, shape_dim(x, -1)));
  }
  if (!(attrs->base > 0)) {
    return ir_fail(b, "rope's base must be positive, but is %g", attrs->base);
  }
  return infer_like_float_input(b, node);
}

// The shape of the features that turn.
static Shape turned_shape(Arena *arena, const Node *node) {
  int pairs = ((const RopeAttrs *)node->attrs)->frequencies.count;
  Shape x = node_input_shape(node, 0);
  return pairs ? shape_with(arena, x, -1, size_of(2 * (Wide)pairs)) : x;
}

static Cost rope_cost(Calc *calc, const Node *node) {
  return (Cost){.flops =
                    size_times(calc, 3, shape_elements(calc, turned_shape(calc->arena, node)))};
}

// Unless they are given, pair i of n turns by base^(-i / n) for each position.
static Value *rope_frequencies(Builder *b, const RopeAttrs *attrs, DType dtype, Size pairs) {
  if (attrs->frequencies.count > 0) {
    Tensor given = {type_of(DTYPE_F64, shape_copy(b->arena, SHAPE(pairs))),
                    attrs->frequencies.items};
    return ir_literal(b, tensor_convert(b->arena, given, dtype));
  }
  Value *exponents =
      ir_div(b, ir_cast(b, ir_arange(b, pairs), dtype), ir_number(b, dtype, (double)pairs.value));
  Value *periods = ir_binary(b, SCALAR_POW, ir_number(b, dtype, attrs->base), exponents);
  return ir_div(b, ir_number(b, dtype, 1), periods);
}

// [positions, 1, pairs], or [positions, pairs, 1] if they are interleaved.
static Value *rope_angles(Builder *b, const RopeAttrs *attrs, DType dtype, Size positions,
                          Size pairs) {
  Value *frequencies = rope_frequencies(b, attrs, dtype, pairs);
  Value *at =
      ir_add(b, ir_cast(b, ir_arange(b, positions), dtype), ir_size(b, dtype, attrs->offset));
  return ir_mul(b, ir_reshape(b, at, SHAPE(positions, size_of(1), size_of(1))),
                attrs->interleaved ? ir_unsqueeze(b, frequencies, 1) : frequencies);
}

// With the two features of a pair on an axis of their own, the rotation is one element-wise
// formula.
static Value *rotate(Builder *b, const RopeAttrs *attrs, Value *features) {
  Type x = features->type;
  Size pairs = size_div(b->calc, shape_dim(x.shape, -1), size_of(2));
  Value *angles = rope_angles(b, attrs, dtype_widened(x.dtype), shape_dim(x.shape, -2), pairs);
  Value *cosines = ir_unary(b, SCALAR_COS, angles);
  Value *sines = ir_unary(b, SCALAR_SIN, angles);
  if (attrs->scale != 1) {
    cosines = ir_mul_number(b, cosines, attrs->scale);
    sines = ir_mul_number(b, sines, attrs->scale);
  }
  Value *signed_sines =
      ir_concat(b, (Value *[]){ir_unary(b, SCALAR_NEG, sines), sines}, 2, 1 + attrs->interleaved);

  int last = x.shape.rank - 1;
  Shape split = attrs->interleaved ? SHAPE(pairs, size_of(2)) : SHAPE(size_of(2), pairs);
  Value *paired =
      ir_reshape(b, features, shape_join(b->arena, shape_range(x.shape, 0, last), split));
  Value *swapped = ir_flip(b, paired, last + attrs->interleaved);
  Value *straight = ir_mul(b, paired, cosines);
  Value *turned = ir_add(b, straight, ir_mul(b, swapped, signed_sines));
  return ir_reshape(b, ir_cast(b, turned, x.dtype), x.shape);
}

static void rope_decompose(Builder *b, const Node *node, Value **results) {
  Value *x = node->inputs[0];
  int last = x->type.shape.rank - 1;
  Size turned = shape_dim(turned_shape(b->arena, node), -1);
  Size still = size_sub(b->calc, shape_dim(x->type.shape, -1), turned);
  if (still.value == 0) {
    results[0] = rotate(b, node->attrs, x);
    return;
  }
  Value *first = ir_narrow(b, x, last, size_of(0), turned);
  first = b->failed ? first : rotate(b, node->attrs, first);
  results[0] = ir_concat(b, (Value *[]){first, ir_narrow(b, x, last, turned, still)}, 2, last);
}

const OpDef op_rope = {
    .name = "rope",
    .summary =
        "Rotary position embedding of the two halves of the last axis. Positions lie on axis "
        "-2 and start at `offset`. A list of `frequencies` replaces those from `base`, and then "
        "only twice as many features turn. These are multiplied by `scale`. With `interleaved`, "
        "neighbours make the pairs.",
    .params = PARAMS(
        OPERAND(x), ATTRIBUTE(RopeAttrs, base, PARAM_REAL, .fallback = "10000"),
        ATTRIBUTE(RopeAttrs, offset, PARAM_SIZE, .fallback = "0"),
        ATTRIBUTE(RopeAttrs, frequencies, PARAM_REALS, .fallback = "none", .only_scales = true),
        ATTRIBUTE(RopeAttrs, scale, PARAM_REAL, .fallback = "1"),
        ATTRIBUTE(RopeAttrs, interleaved, PARAM_BOOL, .fallback = "false")),
    .attrs_size = sizeof(RopeAttrs),
    .infer = rope_infer,
    .cost = rope_cost,
    .decompose = rope_decompose,
};
