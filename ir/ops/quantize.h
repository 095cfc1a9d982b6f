// Affine quantisation, as ONNX and PyTorch define it: real = (integer − zero_point) · scale.
#pragma once

#include "ir/builder.h"

typedef struct {
  DType dtype;
} QuantizeAttrs;

extern const OpDef op_quantize, op_dequantize; // (x, scale, zero_point or none)

// What the two decompose into, for a reader that shows each step. A zero point may be null.
Value *ir_quantize_in_steps(Builder *b, Value *x, Value *scale, Value *zero_point, DType dtype);
Value *ir_dequantize_in_steps(Builder *b, Value *x, Value *scale, Value *zero_point);
// The first's steps for a value that is already in units of the scale.
Value *ir_round_to_integers(Builder *b, Value *x, Value *zero_point, DType dtype);
