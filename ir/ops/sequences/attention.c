// Scaled dot-product attention.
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

enum { QUERIES, KEYS, VALUES, MASK, SINKS };

bool attention_is_plain(const Node *node) {
  const AttentionAttrs *attrs = node->attrs;
  return !attrs->window && !attrs->chunk && attrs->softcap == 0 && !node->inputs[SINKS];
}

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

static bool check_variants(Builder *b, const Node *node) {
  const AttentionAttrs *attrs = node->attrs;
  Shape q = node_input_shape(node, QUERIES);
  if (attrs->window < 0 || attrs->chunk < 0 || attrs->offset.value < 0 || !(attrs->softcap >= 0) ||
      isinf(attrs->softcap)) {
    return ir_fail(b,
                   "attention's window, chunk, offset and softcap must be finite and not negative");
  }
  if (attrs->window && attrs->chunk) {
    return ir_fail(b, "attention takes a window or chunks, not both");
  }
  if ((attrs->window || attrs->chunk) &&
      (attrs->causal == CAUSAL_NONE ||
       shape_extent(q, -2) > shape_extent(node_input_shape(node, KEYS), -2))) {
    return ir_fail(
        b, "attention with a window or chunks must be causal, and have a key for each query");
  }
  Wide before = shape_extent(node_input_shape(node, KEYS), -2) - shape_extent(q, -2);
  before = attrs->causal == CAUSAL_LOWER_RIGHT ? before : 0;
  if (attrs->chunk && (attrs->offset.value + before) % attrs->chunk > before) {
    return ir_fail(b, "attention's keys must reach back to the start of its first query's chunk");
  }
  const Value *sinks = node->inputs[SINKS];
  if (sinks && (q.rank < 3 || !same_extents(sinks->type.shape, SHAPE(heads_of(q))))) {
    return ir_fail(b, "attention needs one sink for each head of its queries %s, but got %s",
                   shape_text(b->arena, q), shape_text(b->arena, sinks->type.shape));
  }
  return !sinks || ir_require_float(b, node, SINKS);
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
         check_variants(b, node) &&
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

// Twice the pairs that the first `count` positions see through a window, or within their chunks.
static Size twice_seen_pairs(Calc *calc, const AttentionAttrs *attrs, Size count) {
  Size span = size_of(attrs->window ? attrs->window : attrs->chunk);
  Size rising = attrs->window ? size_min(calc, count, span) : size_mod(calc, count, span);
  Size twice_mean = attrs->window ? size_times(calc, 2, span) : size_plus(calc, span, 1);
  return size_add(calc, size_mul(calc, rising, size_plus(calc, rising, 1)),
                  size_mul(calc, size_sub(calc, count, rising), twice_mean));
}

// Twice the number of pairs that a window or chunks hide in one head, with the causal mask.
static Size twice_pairs_out_of_reach(Calc *calc, const AttentionAttrs *attrs, Size queries,
                                     Size keys) {
  Size first = attrs->causal == CAUSAL_LOWER_RIGHT ? size_sub(calc, keys, queries) : size_of(0);
  first = attrs->chunk ? size_add(calc, first, attrs->offset) : first;
  Size seen = size_sub(calc, twice_seen_pairs(calc, attrs, size_add(calc, first, queries)),
                       twice_seen_pairs(calc, attrs, first));
  return size_sub(calc, size_times(calc, 2, size_mul(calc, queries, keys)), seen);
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
  // first of a row is neither compared nor summed. A soft cap adds a tanh and a product, and a sink
  // is one more element of the softmax.
  const Value *mask = node->inputs[MASK];
  int per_score = mask && dtype_is_float(mask->type.dtype) ? 7 : 6;
  per_score += attrs->softcap > 0 ? 2 : 0;
  cost.flops = size_add(calc, cost.flops, size_times(calc, per_score, scores));
  cost.flops = node->inputs[SINKS] ? size_add(calc, cost.flops, size_times(calc, 3, rows))
                                   : size_sub(calc, cost.flops, size_times(calc, 2, rows));

  if (attrs->causal != CAUSAL_NONE) {
    Size heads = shape_elements(calc, shape_range(shape, 0, shape.rank - 2));
    Size queries = shape_dim(shape, -2);
    Size keys = shape_dim(shape, -1);
    Size pairs = attrs->window || attrs->chunk
                     ? twice_pairs_out_of_reach(calc, attrs, queries, keys)
                     : twice_hidden_pairs(calc, attrs->causal, queries, keys);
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

static Value *causal_mask(Builder *b, const AttentionAttrs *attrs, Size queries, Size keys) {
  Value *last_key = ir_unsqueeze(b, ir_arange(b, queries), 1);
  if (attrs->causal == CAUSAL_LOWER_RIGHT) {
    last_key = ir_add(b, last_key, ir_size(b, DTYPE_I64, size_sub(b->calc, keys, queries)));
  }
  Value *key = ir_arange(b, keys);
  Value *seen = ir_binary(b, SCALAR_LESS_EQUAL, key, last_key);
  // A window that hides nothing leaves the plain mask, which has faster kernels.
  if (!attrs->chunk &&
      (!attrs->window || size_always_at_most(b->calc, keys, size_of(attrs->window)))) {
    return seen;
  }
  Value *reach = ir_integer(b, DTYPE_I64, attrs->window - 1);
  if (attrs->chunk) {
    Value *offset = ir_size(b, DTYPE_I64, size_mod(b->calc, attrs->offset, size_of(attrs->chunk)));
    reach = ir_apply(b, &op_mod, NULL, ir_add(b, last_key, offset),
                     ir_integer(b, DTYPE_I64, attrs->chunk));
  }
  return ir_binary(b, SCALAR_AND, seen,
                   ir_binary(b, SCALAR_LESS_EQUAL, ir_sub(b, last_key, reach), key));
}

// A sink takes part in each row's softmax, and has no value.
static Value *attention_weights(Builder *b, Value *scores, Value *sinks) {
  if (!sinks || b->failed) {
    return ir_apply(b, &op_softmax, &(SoftmaxAttrs){.dim = -1}, scores);
  }
  Shape shape = scores->type.shape;
  sinks = ir_reshape(b, ir_cast(b, sinks, scores->type.dtype),
                     SHAPE(heads_of(shape), size_of(1), size_of(1)));
  sinks = ir_expand(b, sinks, shape_with(b->arena, shape, -1, size_of(1)));
  Value *weights = attention_weights(b, ir_concat(b, (Value *[]){scores, sinks}, 2, -1), NULL);
  return ir_narrow(b, weights, shape.rank - 1, size_of(0), shape_dim(shape, -1));
}

static void attention_decompose(Builder *b, const Node *node, Value **results) {
  const AttentionAttrs *attrs = node->attrs;
  DType dtype = node_result(node)->type.dtype;
  Shape q = node_input_shape(node, QUERIES);
  Size queries = shape_dim(q, -2);
  Size keys = shape_dim(node_input_shape(node, KEYS), -2);
  Value *scores = multiply_heads(b, node->inputs[QUERIES], node->inputs[KEYS], true);
  double scale = isnan(attrs->scale) ? 1 / sqrt((double)shape_extent(q, -1)) : attrs->scale;
  scores = ir_mul_number(b, scores, attrs->softcap > 0 ? scale / attrs->softcap : scale);
  if (attrs->softcap > 0) {
    scores = ir_mul_number(b, ir_unary(b, SCALAR_TANH, scores), attrs->softcap);
  }

  Value *seen = node->inputs[MASK];
  if (seen && seen->type.dtype != DTYPE_BOOL) {
    scores = ir_add(b, scores, ir_cast(b, seen, dtype));
    seen = NULL;
  }
  bool may_see_nothing =
      seen || (attrs->causal == CAUSAL_LOWER_RIGHT && queries.value > keys.value);
  if (attrs->causal != CAUSAL_NONE) {
    Value *earlier = causal_mask(b, attrs, queries, keys);
    seen = seen ? ir_binary(b, SCALAR_AND, seen, earlier) : earlier;
  }
  if (seen) {
    // A row of -inf would make NaNs, which also reach the gradients.
    Value *hidden = ir_number_like(b, scores, may_see_nothing ? -FLT_MAX : -INFINITY);
    scores = ir_where(b, seen, scores, hidden);
  }

  Value *weights = attention_weights(b, scores, node->inputs[SINKS]);
  results[0] = multiply_heads(b, weights, node->inputs[VALUES], false);
  if (may_see_nothing) {
    Value *sees_any = seen->type.shape.rank ? ir_reduce(b, COMBINE_MAX, seen, INTS(-1)) : seen;
    results[0] = ir_where(b, sees_any, results[0], ir_number_like(b, results[0], 0));
  }
}

const OpDef op_attention = {
    .name = "attention",
    .summary =
        "Scaled dot-product attention on `[batch, heads, sequence, features]`. Keys and "
        "values may have fewer heads; a bool mask selects, and a float mask is added. A causal "
        "query may see only its latest `window` keys, or those of its own `chunk`, where "
        "the first key has the position `offset`. `softcap` bounds the scores with `tanh`, "
        "and `sinks` has one more score for each head, which no value belongs to.",
    .params = PARAMS(
        OPERAND(q), OPERAND(k), OPERAND(v), OPTIONAL_OPERAND(mask),
        ATTRIBUTE(AttentionAttrs, causal, PARAM_CHOICE, .fallback = "false",
                  .choices = (const char *const[]){"false", "true", "lower_right", NULL}),
        ATTRIBUTE(AttentionAttrs, scale, PARAM_REAL, .fallback = "none"),
        ATTRIBUTE(AttentionAttrs, window, PARAM_INT, .fallback = "0"),
        ATTRIBUTE(AttentionAttrs, chunk, PARAM_INT, .fallback = "0"),
        ATTRIBUTE(AttentionAttrs, offset, PARAM_SIZE, .fallback = "0"),
        ATTRIBUTE(AttentionAttrs, softcap, PARAM_REAL, .fallback = "0"), OPTIONAL_OPERAND(sinks)),
    .attrs_size = sizeof(AttentionAttrs),
    .infer = attention_infer,
    .cost = attention_cost,
    .decompose = attention_decompose,
};

bool ir_require_sequence(Builder *b, const Node *node) {
  Shape x = node_input_shape(node, 0);
  return x.rank >= 2 || ir_fail(b, "%s needs an input of […, positions, features], but got %s",
                                node->op->name, shape_text(b->arena, x));
}

const OpFamily attention_family = {
    .title = "Attention",
    .ops = OPS(&op_attention, &op_rope, &op_kv_cache, &op_keep),
};
