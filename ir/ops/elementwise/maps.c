// The rules that all element-wise primitives share, and their builders. A table says, for each
// scalar op, which entry stands for it and which types it computes in.
#include "ir/ops/maps.h"

#include "ir/sources.h"

#include <assert.h>

typedef enum {
  DOMAIN_ANY,
  DOMAIN_NUMBERS,    // Bools count as i64.
  DOMAIN_FLOATS,     // Bools and integers count as f32.
  DOMAIN_BITS,       // Floats are refused.
  DOMAIN_COMPARISON, // Any type, with a bool result.
} Domain;

static const struct {
  const OpDef *op;
  Domain domain;
} scalars[SCALAR_COUNT] = {
    [SCALAR_CAST] = {&op_cast, DOMAIN_ANY},
    [SCALAR_SELECT] = {&op_where, DOMAIN_ANY},
    [SCALAR_ADD] = {&op_add, DOMAIN_NUMBERS},
    [SCALAR_SUB] = {&op_sub, DOMAIN_NUMBERS},
    [SCALAR_MUL] = {&op_mul, DOMAIN_ANY},
    [SCALAR_DIV] = {&op_truncated_div, DOMAIN_NUMBERS},
    [SCALAR_REM] = {&op_fmod, DOMAIN_NUMBERS},
    [SCALAR_POW] = {&op_pow, DOMAIN_NUMBERS},
    [SCALAR_MAX] = {&op_maximum, DOMAIN_ANY},
    [SCALAR_MIN] = {&op_minimum, DOMAIN_ANY},
    [SCALAR_NEG] = {&op_neg, DOMAIN_NUMBERS},
    [SCALAR_ABS] = {&op_abs, DOMAIN_NUMBERS},
    [SCALAR_FLOOR] = {&op_floor, DOMAIN_FLOATS},
    [SCALAR_ROUND] = {&op_round, DOMAIN_FLOATS},
    [SCALAR_SQRT] = {&op_sqrt, DOMAIN_FLOATS},
    [SCALAR_EXP] = {&op_exp, DOMAIN_FLOATS},
    [SCALAR_EXPM1] = {&op_expm1, DOMAIN_FLOATS},
    [SCALAR_LOG] = {&op_log, DOMAIN_FLOATS},
    [SCALAR_LOG1P] = {&op_log1p, DOMAIN_FLOATS},
    [SCALAR_TANH] = {&op_tanh, DOMAIN_FLOATS},
    [SCALAR_ERF] = {&op_erf, DOMAIN_FLOATS},
    [SCALAR_SIN] = {&op_sin, DOMAIN_FLOATS},
    [SCALAR_COS] = {&op_cos, DOMAIN_FLOATS},
    [SCALAR_ATAN] = {&op_atan, DOMAIN_FLOATS},
    [SCALAR_EQUAL] = {&op_equal, DOMAIN_COMPARISON},
    [SCALAR_NOT_EQUAL] = {&op_not_equal, DOMAIN_COMPARISON},
    [SCALAR_LESS] = {&op_less, DOMAIN_COMPARISON},
    [SCALAR_LESS_EQUAL] = {&op_less_equal, DOMAIN_COMPARISON},
    [SCALAR_GREATER] = {&op_greater, DOMAIN_COMPARISON},
    [SCALAR_GREATER_EQUAL] = {&op_greater_equal, DOMAIN_COMPARISON},
    [SCALAR_AND] = {&op_bitwise_and, DOMAIN_BITS},
    [SCALAR_OR] = {&op_bitwise_or, DOMAIN_BITS},
    [SCALAR_XOR] = {&op_bitwise_xor, DOMAIN_BITS},
    [SCALAR_NOT] = {&op_bitwise_not, DOMAIN_BITS},
    [SCALAR_SHIFT_LEFT] = {&op_shift_left, DOMAIN_BITS},
    [SCALAR_SHIFT_RIGHT] = {&op_shift_right, DOMAIN_BITS},
};

// Bools, then integers, then floats.
static int category(DType dtype) {
  return dtype_is_float(dtype) ? 2 : dtype != DTYPE_BOOL;
}

typedef enum { STANDING_TENSOR, STANDING_SCALAR, STANDING_NUMBER, STANDING_COUNT } Standing;

static Standing standing_of(const Value *value) {
  if (value->type.shape.rank > 0) {
    return STANDING_TENSOR;
  }
  return value_is_number(value, NULL) ? STANDING_NUMBER : STANDING_SCALAR;
}

DType promoted_dtype(Value *const *values, int count) {
  DType result = DTYPE_COUNT;
  for (Standing standing = 0; standing < STANDING_COUNT; standing++) {
    DType among = DTYPE_COUNT;
    for (int i = 0; i < count; i++) {
      DType dtype = values[i]->type.dtype;
      if (standing_of(values[i]) == standing) {
        among = among == DTYPE_COUNT ? dtype : dtype_promote(among, dtype);
      }
    }
    if (result == DTYPE_COUNT) {
      result = among;
    } else if (among != DTYPE_COUNT && category(among) > category(result)) {
      result = standing == STANDING_NUMBER && dtype_is_float(among) ? DTYPE_F32 : among;
    }
  }
  return result;
}

static DType dtype_in_domain(const Node *node, Domain domain) {
  DType dtype = promoted_dtype(node->inputs, node->input_count);
  if (domain == DOMAIN_FLOATS && !dtype_is_float(dtype)) {
    return DTYPE_F32;
  }
  return domain == DOMAIN_NUMBERS && dtype == DTYPE_BOOL ? DTYPE_I64 : dtype;
}

DType map_operand_dtype(const Node *node) {
  if (node->op->scalar == SCALAR_CAST) {
    return node->inputs[0]->type.dtype;
  }
  if (scalars[node->op->scalar].domain == DOMAIN_COMPARISON) {
    return promoted_dtype(node->inputs, node->input_count);
  }
  return node_result(node)->type.dtype;
}

static bool fail_to_broadcast(Builder *b, const Node *node, Shape left, Shape right) {
  int axis = -1;
  while (shape_extent(left, axis) == shape_extent(right, axis) || shape_extent(left, axis) == 1 ||
         shape_extent(right, axis) == 1) {
    if (-axis == left.rank || -axis == right.rank) {
      break;
    }
    axis--;
  }
  ir_fail(b, "%s cannot broadcast %s with %s: %s against %s on axis %d", node->op->name,
          shape_text(b->arena, left), shape_text(b->arena, right),
          size_text(b->arena, shape_dim(left, axis)), size_text(b->arena, shape_dim(right, axis)),
          axis);
  if (left.rank != right.rank) {
    ir_hint(b, "shapes line up at their last axes; unsqueeze or reshape adds axes of size 1");
  }
  return false;
}

bool add_broadcast_result(Builder *b, Node *node, DType dtype) {
  Shape shape = node_input_shape(node, 0);
  for (int i = 1; i < node->input_count; i++) {
    Shape joint;
    if (!shape_broadcast(b->arena, shape, node_input_shape(node, i), &joint)) {
      return fail_to_broadcast(b, node, shape, node_input_shape(node, i));
    }
    shape = joint;
  }
  return ir_add_result(b, node, dtype, shape);
}

bool infer_map(Builder *b, Node *node) {
  Domain domain = scalars[node->op->scalar].domain;
  if (domain == DOMAIN_COMPARISON) {
    return add_broadcast_result(b, node, DTYPE_BOOL);
  }
  DType dtype = dtype_in_domain(node, domain);
  if (domain == DOMAIN_BITS && dtype_is_float(dtype)) {
    return ir_fail(b, "%s needs integers or bools, but got %s", node->op->name, dtype_name(dtype));
  }
  return add_broadcast_result(b, node, dtype);
}

bool infer_like_sum(Builder *b, Node *node) {
  return add_broadcast_result(b, node, dtype_in_domain(node, DOMAIN_NUMBERS));
}

bool infer_like_exp(Builder *b, Node *node) {
  return add_broadcast_result(b, node, dtype_in_domain(node, DOMAIN_FLOATS));
}

Cost cost_of_map(Calc *calc, const Node *node) {
  return dtype_is_float(map_operand_dtype(node)) ? cost_per_element(calc, node, 1) : (Cost){0};
}

Cost cost_one_per_element(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, 1);
}

Cost cost_two_per_element(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, 2);
}

void gradient_give_slope(Gradients *g, const Node *node, Value *slope) {
  gradient_give(g, node, 0, ir_mul(g->builder, g->of_results[0], slope));
}

Value *ir_promoted_input(Builder *b, const Node *node, int index) {
  return ir_cast(b, node->inputs[index], node_result(node)->type.dtype);
}

Value *ir_unary(Builder *b, ScalarOp scalar, Value *x) {
  assert(scalar != SCALAR_CAST);
  return ir_apply(b, scalars[scalar].op, NULL, x);
}

Value *ir_binary(Builder *b, ScalarOp scalar, Value *x, Value *y) {
  assert(scalar != SCALAR_SELECT);
  if (scalar == SCALAR_DIV && (dtype_is_float(x->type.dtype) || dtype_is_float(y->type.dtype))) {
    return ir_div(b, x, y);
  }
  return ir_apply(b, scalars[scalar].op, NULL, x, y);
}

Value *ir_add(Builder *b, Value *x, Value *y) {
  return ir_apply(b, &op_add, NULL, x, y);
}

Value *ir_sub(Builder *b, Value *x, Value *y) {
  return ir_apply(b, &op_sub, NULL, x, y);
}

Value *ir_mul(Builder *b, Value *x, Value *y) {
  return ir_apply(b, &op_mul, NULL, x, y);
}

Value *ir_div(Builder *b, Value *x, Value *y) {
  return ir_apply(b, &op_div, NULL, x, y);
}

Value *ir_neg(Builder *b, Value *x) {
  return ir_apply(b, &op_neg, NULL, x);
}

Value *ir_reciprocal(Builder *b, Value *x) {
  return ir_div(b, ir_number_like(b, x, 1), x);
}

Value *ir_where(Builder *b, Value *condition, Value *x, Value *y) {
  return ir_apply(b, &op_where, NULL, condition, x, y);
}

Value *ir_keep_where(Builder *b, Value *condition, Value *x) {
  return ir_where(b, condition, x, ir_number_like(b, x, 0));
}

Value *ir_cast(Builder *b, Value *x, DType dtype) {
  double number;
  if (x->type.dtype == dtype) {
    return x;
  }
  if (dtype_is_float(dtype) && value_is_number(x, &number)) {
    return ir_number(b, dtype, number);
  }
  return ir_apply(b, &op_cast, &(CastAttrs){dtype}, x);
}

Value *ir_with_number(Builder *b, ScalarOp scalar, Value *x, Number number) {
  return ir_binary(b, scalar, x, ir_number_like(b, x, number));
}

Value *ir_add_number(Builder *b, Value *x, double number) {
  return ir_with_number(b, SCALAR_ADD, x, number);
}

Value *ir_mul_number(Builder *b, Value *x, double number) {
  return ir_with_number(b, SCALAR_MUL, x, number);
}
