// Matrix products and einsum.
#pragma once

#include "ir/builder.h"

typedef struct {
  const char *equation;
  const struct Einsum *parsed; // Set by the shape rule. See ir/ops/einsum.h.
} EinsumAttrs;

extern const OpDef op_linear; // (x, weight [out, in], bias or none)
extern const OpDef op_matmul, op_bmm, op_addmm, op_einsum;
extern const OpDef op_contract;

Value *ir_matmul(Builder *b, Value *x, Value *y);
Value *ir_linear(Builder *b, Value *x, Value *weight, Value *bias);
Value *ir_einsum(Builder *b, const char *equation, Value *const *operands, int count);
// Its operands and its sum all take the type in which the two meet, whatever `nest->sum` is.
Value *ir_contract(Builder *b, const ContractAttrs *nest, Value *x, Value *y);

// For the shape rules of contractions: the type in which the first `count` operands multiply. They
// must be all floating-point or all integers.
bool infer_product_dtype(Builder *b, const Node *node, int count, DType *dtype);
// For those of the primitives: checks that the type of the sum holds the operands', and adds the
// result.
bool add_sum_result(Builder *b, Node *node, DType sum, Shape shape);
// The cost of `macs` multiply-adds that give the first result, then of adding `addend`, if not
// null.
Cost contraction_cost(Calc *calc, const Node *node, Size macs, const Value *addend);

// These two hold at the current settings.
bool same_extents(Shape a, Shape b);
bool broadcasts_to(Shape shape, Shape target);
