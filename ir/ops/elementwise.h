// Arithmetic, comparison and selection, element by element, with NumPy's broadcasting and PyTorch's
// type promotion. An op without a declaration here is reached through `op_find`.
#pragma once

#include "ir/builder.h"

typedef struct {
  DType dtype;
} CastAttrs;

typedef struct {
  Number min, max; // NaN for no bound.
} ClampAttrs;

// The operators: "add", "sub", "mul", "div", "floor_div", "mod", "pow", "neg", "equal",
// "not_equal", "less", "less_equal", "greater", "greater_equal". `div` of integers gives floats.
extern const OpDef op_add, op_sub, op_mul, op_div, op_floor_div, op_mod, op_pow, op_neg;
extern const OpDef op_equal, op_not_equal, op_less, op_less_equal, op_greater, op_greater_equal;
extern const OpDef op_cast, op_where, op_clamp, op_add_n, op_squared_difference;

// The type in which a PRIMITIVE_MAP node computes. A select's condition stays bool, and a cast's
// operand stays as it is.
DType map_operand_dtype(const Node *node);

// The primitive for any scalar op but a cast or a select. Here SCALAR_DIV of integers truncates.
Value *ir_unary(Builder *b, ScalarOp scalar, Value *x);
Value *ir_binary(Builder *b, ScalarOp scalar, Value *x, Value *y);

Value *ir_add(Builder *b, Value *x, Value *y);
Value *ir_sub(Builder *b, Value *x, Value *y);
Value *ir_mul(Builder *b, Value *x, Value *y);
Value *ir_div(Builder *b, Value *x, Value *y);
Value *ir_where(Builder *b, Value *condition, Value *x, Value *y);
// Gives x itself if it has that type.
Value *ir_cast(Builder *b, Value *x, DType dtype);
Value *ir_neg(Builder *b, Value *x);
// x where the condition holds, else 0.
Value *ir_keep_where(Builder *b, Value *condition, Value *x);
// 1 / x
Value *ir_reciprocal(Builder *b, Value *x);
// With a number on the right.
Value *ir_with_number(Builder *b, ScalarOp scalar, Value *x, Number number);
Value *ir_add_number(Builder *b, Value *x, double number);
Value *ir_mul_number(Builder *b, Value *x, double number);
