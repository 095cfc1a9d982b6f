// Scaled dot-product attention, rotary positions and the KV cache.
//
// Attention is softmax(scale · q · kᵀ + mask) · v. Query heads that share a key head are a loop of
// their own in each product, so no head is copied. A query that a bool or causal mask leaves
// without any key gives zeros, as in PyTorch.
#include "ir/ops/activations.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/ops/products.h"
#include "ir/ops/sequences.h"
#include "ir/sources.h"

#include <float.h>
#include <math.h>

enum { QUERIES, KEYS, VALUES, MASK };

static Shape batch_of(Shape operand) {
  return shape_range(operand, 0, operand.rank > 3 ? operand.rank - 3 : 0);
}

static Size heads_of(Shape operand) {
  return operand.rank > 2 ? shape_dim(operand, -3) : size_of(1);
}

Shape attention_scores_shape(Arena *arena, const Node *node) {
  return shape_with(arena, node_input_shape(node, QUERIES), -1,
                    shape_dim(node_input_shape(node, KEYS), -2));
}

static bool check_heads(Builder *b, const Node *node, int operand) {
  Arena *arena = b->arena;
  const char *name = operand == KEYS ? "keys" : "values";
  Shape queries = node_input_shape(node, QUERIES);
  Shape other = node_input_shape(node, operand);
  if (!broadcasts_to(batch_of(other), batch_of(queries))) {
    return ir_fail(b, "attention's queries %s and %s %s differ in their batch",
                   shape_text(arena, queries), name, shape_text(arena, other));
  }
  if (heads_of(other).value == 0 || heads_of(queries).value % heads_of(other).value != 0) {
    ir_fail(b, "attention cannot share the %s heads of its %s %s among the %s of its queries %s",
            size_text(arena, heads_of(other)), name, shape_text(arena, other),
            size_text(arena, heads_of(queries)), shape_text(arena, queries));
    return ir_hint(b, "the axes are [batch, heads, sequence, features]");
  }
  return true;
}

static bool check_mask(Builder *b, const Node *node) {
  const Value *mask = node->inputs[MASK];
  if (!mask) {
    return true;
  }
  if (mask->type.dtype != DTYPE_BOOL && !dtype_is_float(mask->type.dtype)) {
    ir_fail(b, "attention's mask must be bool or floating-point, but is %s",
            type_text(b->arena, mask->type));
    return ir_hint(b, "`mask != 0` attends where the mask is not zero");
  }
  Shape scores = attention_scores_shape(b->arena, node);
  return broadcasts_to(mask->type.shape, scores) ||
         ir_fail(b, "attention's mask %s does not broadcast to its scores %s",
                 shape_text(b->arena, mask->type.shape), shape_text(b->arena, scores));
}

static bool attention_infer(Builder *b, Node *node) {
  Arena *arena = b->arena;
  Shape q = node_input_shape(node, QUERIES);
  Shape k = node_input_shape(node, KEYS);
  Shape v = node_input_shape(node, VALUES);
  if (q.rank < 2 || k.rank != q.rank || v.rank != q.rank) {
    return ir_fail(b,
                   "attention needs three tensors of [batch, heads, sequence, features], but got "
                   "%s, %s and %s",
                   shape_text(arena, q), shape_text(arena, k), shape_text(arena, v));
  }
  if (shape_extent(q, -1) != shape_extent(k, -1)) {
    return ir_fail(b, "attention's queries %s have %s features, but its keys %s have %s",
                   shape_text(arena, q), size_text(arena, shape_dim(q, -1)), shape_text(arena, k),
                   size_text(arena, shape_dim(k, -1)));
  }
  if (shape_extent(k, -2) != shape_extent(v, -2)) {
    return ir_fail(b, "attention's keys %s have %s positions, but its values %s have %s",
                   shape_text(arena, k), size_text(arena, shape_dim(k, -2)), shape_text(arena, v),
                   size_text(arena, shape_dim(v, -2)));
  }
  if (shape_extent(k, -2) == 0) {
    return ir_fail(b, "attention needs at least one key, but got %s", shape_text(arena, k));
  }
  DType dtype;
  return ir_require_float(b, node, QUERIES) && infer_product_dtype(b, node, 3, &dtype) &&
         check_heads(b, node, KEYS) && check_heads(b, node, VALUES) && check_mask(b, node) &&
         ir_add_result(b, node, dtype, shape_with(arena, q, -1, shape_dim(v, -1)));
}

// Twice the number of pairs that a causal mask hides in one head.
static Size twice_hidden_pairs(Calc *calc, Causal causal, Size queries, Size keys) {
  Size square = size_min(calc, queries, keys);
  Size triangle = size_mul(calc, square, size_plus(calc, square, -1));
  // Aligned first, the extra keys are hidden. Aligned last, the extra queries see nothing.
  Size longer = causal == CAUSAL_UPPER_LEFT ? keys : queries;
  Size beyond = size_mul(calc, size_sub(calc, longer, square), square);
  return size_add(calc, triangle, size_times(calc, 2, beyond));
}

static Cost attention_cost(Calc *calc, const Node *node) {
  const AttentionAttrs *attrs = node->attrs;
  Shape shape = attention_scores_shape(calc->arena, node);
  Size scores = shape_elements(calc, shape);
  Size rows = shape_elements(calc, shape_range(shape, 0, shape.rank - 1));
  Size features = size_add(calc, shape_dim(node_input_shape(node, QUERIES), -1),
                           shape_dim(node_input_shape(node, VALUES), -1));
  Cost cost = contraction_cost(calc, node, size_mul(calc, scores, features), NULL);
  cost.activations = size_add(calc, scores, cost.activations);

  // A score is scaled, and the softmax compares, subtracts, exponentiates, sums and divides it. The
  // first of a row is neither compared nor summed.
  const Value *mask = node->inputs[MASK];
  int per_score = mask && dtype_is_float(mask->type.dtype) ? 7 : 6;
  cost.flops = size_add(calc, cost.flops, size_times(calc, per_score, scores));
  cost.flops = size_sub(calc, cost.flops, size_times(calc, 2, rows));

  if (attrs->causal != CAUSAL_NONE) {
    Size heads = shape_elements(calc, shape_range(shape, 0, shape.rank - 2));
    Size pairs =
        twice_hidden_pairs(calc, attrs->causal, shape_dim(shape, -2), shape_dim(shape, -1));
    cost.masked_macs =
        size_div(calc, size_mul(calc, size_mul(calc, heads, features), pairs), size_of(2));
  }
  return cost;
}

// x @ y, or x @ yᵀ, where each head of y serves a group of the heads of x.
static Value *multiply_heads(Builder *b, Value *x, Value *y, bool transposed) {
  if (b->failed) {
    return x;
  }
  Shape left = x->type.shape;
  Shape right = y->type.shape;
  Shape shape = shape_with(b->arena, left, -1, shape_dim(right, transposed ? -2 : -1));
  bool grouped = heads_of(left).value != heads_of(right).value;
  if (grouped) {
    Size group = size_div(b->calc, heads_of(left), heads_of(right));
    left = shape_insert(b->arena, shape_with(b->arena, left, -3, group), left.rank - 3,
                        heads_of(right));
    x = ir_reshape(b, x, left);
  }
  int64_t left_loops[MAX_RANK + 1];
  int64_t right_loops[MAX_RANK];
  int columns = left.rank - 1;
  int summed = left.rank;
  for (int axis = 0; axis < left.rank; axis++) {
    left_loops[axis] = axis < columns ? axis : summed;
  }
  for (int axis = 0; axis < right.rank - 2; axis++) {
    right_loops[axis] = right.dims[axis].value == left.dims[axis].value ? axis : -1;
  }
  right_loops[right.rank - 2] = transposed ? columns : summed;
  right_loops[right.rank - 1] = transposed ? summed : columns;
  ContractAttrs nest = {.loops = shape_insert(b->arena, left, columns, shape_dim(shape, -1)),
                        .result_rank = left.rank,
                        .a_loops = {left.rank, left_loops},
                        .b_loops = {right.rank, right_loops}};
  Value *product = ir_contract(b, &nest, x, y);
  return grouped ? ir_reshape(b, product, shape) : product;
}

static Value *causal_mask(Builder *b, Causal causal, Size queries, Size keys) {
  Value *last_key = ir_unsqueeze(b, ir_arange(b, queries), 1);
  if (causal == CAUSAL_LOWER_RIGHT) {
    last_key = ir_add(b, last_key, ir_integer(b, DTYPE_I64, (int64_t)(keys.value - queries.value)));
  }
  return ir_binary(b, SCALAR_LESS_EQUAL, ir_arange(b, keys), last_key);
}

static void attention_decompose(Builder *b, const Node *node, Value **results) {
  const AttentionAttrs *attrs = node->attrs;
  DType dtype = node_result(node)->type.dtype;
  Shape q = node_input_shape(node, QUERIES);
  Size queries = shape_dim(q, -2);
  Size keys = shape_dim(node_input_shape(node, KEYS), -2);
  Value *scores = multiply_heads(b, node->inputs[QUERIES], node->inputs[KEYS], true);
  scores = ir_mul_number(
      b, scores, isnan(attrs->scale) ? 1 / sqrt((double)shape_extent(q, -1)) : attrs->scale);

  Value *seen = node->inputs[MASK];
  if (seen && seen->type.dtype != DTYPE_BOOL) {
    scores = ir_add(b, scores, ir_cast(b, seen, dtype));
    seen = NULL;
  }
  bool may_see_nothing =
      seen || (attrs->causal == CAUSAL_LOWER_RIGHT && queries.value > keys.value);
  if (attrs->causal != CAUSAL_NONE) {
    Value *earlier = causal_mask(b, attrs->causal, queries, keys);
    seen = seen ? ir_binary(b, SCALAR_AND, seen, earlier) : earlier;
  }
  if (seen) {
    // A row of -inf would make NaNs, which also reach the gradients.
    Value *hidden = ir_number_like(b, scores, may_see_nothing ? -FLT_MAX : -INFINITY);
    scores = ir_where(b, seen, scores, hidden);
  }

  Value *weights = ir_apply(b, &op_softmax, &(SoftmaxAttrs){.dim = -1}, scores);
  results[0] = multiply_heads(b, weights, node->inputs[VALUES], false);
  if (may_see_nothing) {
    Value *sees_any = seen->type.shape.rank ? ir_reduce(b, COMBINE_MAX, seen, INTS(-1)) : seen;
    results[0] = ir_where(b, sees_any, results[0], ir_number_like(b, results[0], 0));
  }
}

const OpDef op_attention = {
    .name = "attention",
    .summary = "Scaled dot-product attention on `[batch, heads, sequence, features]`. Keys and "
               "values may have fewer heads; a bool mask selects, and a float mask is added.",
    .params =
        PARAMS(OPERAND(q), OPERAND(k), OPERAND(v), OPTIONAL_OPERAND(mask),
               ATTRIBUTE(AttentionAttrs, causal, PARAM_CHOICE, .fallback = "false",
                         .choices = (const char *const[]){"false", "true", "lower_right", NULL}),
               ATTRIBUTE(AttentionAttrs, scale, PARAM_REAL, .fallback = "none")),
    .attrs_size = sizeof(AttentionAttrs),
    .infer = attention_infer,
    .cost = attention_cost,
    .decompose = attention_decompose,
};

static bool require_sequence(Builder *b, const Node *node) {
  Shape x = node_input_shape(node, 0);
  return x.rank >= 2 || ir_fail(b, "%s needs an input of […, positions, features], but got %s",
                                node->op->name, shape_text(b->arena, x));
}

static bool rope_infer(Builder *b, Node *node) {
  const RopeAttrs *attrs = node->attrs;
  if (!require_sequence(b, node)) {
    return false;
  }
  Shape x = node_input_shape(node, 0);
  if (shape_extent(x, -1) % 2 != 0) {
    return ir_fail(b, "rope rotates the two halves of the features, but %s has %s",
                   shape_text(b->arena, x), size_text(b->arena, shape_dim(x, -1)));
  }
  if (!(attrs->base > 0)) {
    return ir_fail(b, "rope's base must be positive, but is %g", attrs->base);
  }
  return infer_like_float_input(b, node);
}

static Cost rope_cost(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, 3);
}

// [positions, 1, pairs]: pair i of n turns by base^(-i / n) for each position.
static Value *rope_angles(Builder *b, const RopeAttrs *attrs, DType dtype, Size positions,
                          Size pairs) {
  Value *exponents =
      ir_div(b, ir_cast(b, ir_arange(b, pairs), dtype), ir_number(b, dtype, (double)pairs.value));
  Value *periods = ir_binary(b, SCALAR_POW, ir_number(b, dtype, attrs->base), exponents);
  Value *frequencies = ir_div(b, ir_number(b, dtype, 1), periods);
  Value *at =
      ir_add_number(b, ir_cast(b, ir_arange(b, positions), dtype), (double)attrs->offset.value);
  return ir_mul(b, ir_reshape(b, at, SHAPE(positions, size_of(1), size_of(1))), frequencies);
}

// With the halves on an axis of their own, the rotation is one element-wise formula.
static void rope_decompose(Builder *b, const Node *node, Value **results) {
  Type x = node->inputs[0]->type;
  Size pairs = size_div(b->calc, shape_dim(x.shape, -1), size_of(2));
  Value *angles =
      rope_angles(b, node->attrs, dtype_widened(x.dtype), shape_dim(x.shape, -2), pairs);
  Value *cosines = ir_unary(b, SCALAR_COS, angles);
  Value *sines = ir_unary(b, SCALAR_SIN, angles);
  Value *signed_sines = ir_concat(b, (Value *[]){ir_unary(b, SCALAR_NEG, sines), sines}, 2, 1);

  int half_axis = x.shape.rank - 1;
  Shape split = shape_join(b->arena, shape_range(x.shape, 0, half_axis), SHAPE(size_of(2), pairs));
  Value *halves = ir_reshape(b, node->inputs[0], split);
  Value *swapped = ir_flip(b, halves, half_axis);
  Value *straight = ir_mul(b, halves, cosines);
  Value *turned = ir_add(b, straight, ir_mul(b, swapped, signed_sines));
  results[0] = ir_reshape(b, ir_cast(b, turned, x.dtype), x.shape);
}

const OpDef op_rope = {
    .name = "rope",
    .summary =
        "Rotary position embedding of the two halves of the last axis. Positions lie on axis "
        "-2 and start at `offset`.",
    .params = PARAMS(OPERAND(x), ATTRIBUTE(RopeAttrs, base, PARAM_REAL, .fallback = "10000"),
                     ATTRIBUTE(RopeAttrs, offset, PARAM_SIZE, .fallback = "0")),
    .attrs_size = sizeof(RopeAttrs),
    .infer = rope_infer,
    .cost = rope_cost,
    .decompose = rope_decompose,
};

static bool kv_cache_infer(Builder *b, Node *node) {
  if (!require_sequence(b, node)) {
    return false;
  }
  Type x = node->inputs[0]->type;
  Shape stored = node_input_shape(node, 1);
  if (stored.rank != x.shape.rank ||
      !shape_equal(shape_without(b->arena, stored, -2), shape_without(b->arena, x.shape, -2))) {
    return ir_fail(b, "kv_cache cannot append %s to the stored %s", shape_text(b->arena, x.shape),
                   shape_text(b->arena, stored));
  }
  Size positions = size_add(b->calc, shape_dim(stored, -2), shape_dim(x.shape, -2));
  return ir_add_result(b, node, x.dtype, shape_with(b->arena, x.shape, -2, positions));
}

static void kv_cache_traffic(Calc *calc, const Node *node, Traffic *traffic) {
  traffic->read[1] = size_of(0);
  traffic->written[0] = shape_elements(calc, node_input_shape(node, 0));
}

static void kv_cache_decompose(Builder *b, const Node *node, Value **results) {
  Value *x = node->inputs[0];
  Value *stored = node->inputs[1];
  results[0] = size_is(shape_dim(stored->type.shape, -2), 0)
                   ? x
                   : ir_concat(b, (Value *[]){ir_cast(b, stored, x->type.dtype), x}, 2, -2);
}

const OpDef op_kv_cache = {
    .name = "kv_cache",
    .summary = "Puts the stored positions before those of `x` on axis -2, and moves only the new "
               "ones.",
    .exposure = EXPOSE_LAYER,
    .params = PARAMS(OPERAND(x), OPERAND(stored)),
    .infer = kv_cache_infer,
    .traffic = kv_cache_traffic,
    .reference_moves_more = true,
    .decompose = kv_cache_decompose,
};

const OpFamily attention_family = {
    .title = "Attention",
    .ops = OPS(&op_attention, &op_rope, &op_kv_cache),
};
