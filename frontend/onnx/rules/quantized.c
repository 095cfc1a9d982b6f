// Quantised ops. Weights keep the types that the file stores, so their bytes are the true ones;
// scales and zero points are buffers. Products of integers accumulate in i32, as specified.
#include "frontend/onnx/rule.h"
#include "ir/ops/activations.h"
#include "ir/ops/products.h"
#include "ir/ops/quantize.h"
#include "ir/ops/reductions.h"

#include <math.h>

// Shapes a scale or a zero point for x: one in all, one along `axis`, or one for each block of it.
static Value *shaped_for(Import *n, Value *values, const Value *x, int64_t axis, int64_t block) {
  Builder *b = n->b;
  if (!values || shape_element_count(values->type.shape) == 1) {
    return values ? ir_reshape(n->b, values, (Shape){0}) : NULL;
  }
  if (block <= 0) {
    return rank_of(values) == 1 ? onnx_along_axis(n, values, onnx_axis(n, x, axis), rank_of(x))
                                : values;
  }
  int blocked = onnx_axis(n, x, axis);
  if (!onnx_require_rank(n, values, rank_of(x), rank_of(x))) {
    return values;
  }
  Shape shape = values->type.shape;
  Size length = size_times(n->calc, block, shape.dims[blocked]);
  values = ir_expand(b, ir_unsqueeze(b, values, blocked + 1),
                     shape_insert(n->arena, shape, blocked + 1, size_of(block)));
  values = ir_reshape(b, values, shape_with(n->arena, shape, blocked, length));
  Size wanted = onnx_dim(n, x, blocked);
  return size_equal(length, wanted) ? values : ir_narrow(b, values, blocked, size_of(0), wanted);
}

static Value *centered(Import *n, Value *x, Value *zero, DType dtype) {
  x = ir_cast(n->b, x, dtype);
  return zero ? ir_sub(n->b, x, ir_cast(n->b, zero, dtype)) : x;
}

static Value *quantize(Import *n, Value *x, Value *scale, Value *zero, DType fallback) {
  DType dtype = zero ? zero->type.dtype : fallback;
  return dtype_is_float(dtype) ? onnx_refuse(n, "netc quantises only to integers")
                               : ir_quantize_in_steps(n->b, x, scale, zero, dtype);
}

static Value *linear_parameter(Import *n, int input) {
  return shaped_for(n, n->inputs[input], n->inputs[0], onnx_int(n, "axis", 1),
                    onnx_int(n, "block_size", 0));
}

static Value *quantize_linear(Import *n) {
  Value *scale = linear_parameter(n, 1);
  scale = ir_cast(n->b, scale, onnx_dtype_attribute(n, "precision", scale->type.dtype));
  return quantize(n, n->inputs[0], scale, linear_parameter(n, 2),
                  onnx_dtype_attribute(n, "output_dtype", DTYPE_U8));
}

static Value *dequantize_linear(Import *n) {
  Value *scale = linear_parameter(n, 1);
  scale = ir_cast(n->b, scale, onnx_dtype_attribute(n, "output_dtype", scale->type.dtype));
  return ir_dequantize_in_steps(n->b, n->inputs[0], scale, linear_parameter(n, 2));
}

typedef struct {
  Value *integers, *scale, *zero;
} Quantized;

// Fits u8 to the range of x, widened to hold 0.
static Quantized quantize_to_fit(Import *n, Value *x) {
  Builder *b = n->b;
  Value *low = onnx_with_number(n, "minimum", ir_apply(b, &op_amin, NULL, x), 0);
  Value *high = onnx_with_number(n, "maximum", ir_apply(b, &op_amax, NULL, x), 0);
  Value *range = ir_sub(b, high, low);
  Value *scale = onnx_with_number(n, "div", range, UINT8_MAX);
  scale = ir_where(b, onnx_with_number(n, "equal", range, 0), ir_number_like(b, x, 1), scale);
  Value *zero = ir_round_to_integers(n->b, ir_div(b, ir_neg(n->b, low), scale), NULL, DTYPE_U8);
  return (Quantized){quantize(n, x, scale, zero, DTYPE_U8), scale, zero};
}

static Value *dynamic_quantize(Import *n) {
  Quantized y = quantize_to_fit(n, n->inputs[0]);
  onnx_set_output(n, 1, y.scale);
  onnx_set_output(n, 2, y.zero);
  return y.integers;
}

// The three inputs from `first` on.
static Quantized quantized_input(Import *n, int first) {
  Value **in = n->inputs + first;
  if (!onnx_require(n, in[0] && in[1], "lacks its input %d or its scale", first)) {
    Value *placeholder = ir_number(n->b, DTYPE_F32, 0);
    return (Quantized){placeholder, placeholder, NULL};
  }
  return (Quantized){in[0], in[1], in[2]};
}

static Value *centered_along(Import *n, Quantized x, int axis) {
  return centered(n, x.integers, shaped_for(n, x.zero, x.integers, axis, 0), DTYPE_I32);
}

static Value *integer_product(Import *n, Quantized a, Quantized b) {
  Value *left = centered_along(n, a, -2);
  return ir_matmul(n->b, left, centered_along(n, b, -1));
}

static Value *scaled_sums(Import *n, Value *sums, Value *scale, Value *weight_scale) {
  return ir_mul(n->b, ir_cast(n->b, sums, scale->type.dtype), ir_mul(n->b, scale, weight_scale));
}

static Value *real_product(Import *n, Quantized a, Quantized b) {
  Value *sums = integer_product(n, a, b);
  Value *row_scale = shaped_for(n, a.scale, a.integers, -2, 0);
  return scaled_sums(n, sums, row_scale, shaped_for(n, b.scale, b.integers, -1, 0));
}

// To the scale and zero point at `first`, or else the type of `like`.
static Value *requantize(Import *n, Value *y, int first, const Value *like) {
  Value *scale = n->inputs[first];
  if (!onnx_require(n, scale, "lacks the scale of its output")) {
    return y;
  }
  return quantize(n, y, scale, n->inputs[first + 1], like->type.dtype);
}

static Value *matmul_integer(Import *n) {
  Value **in = n->inputs;
  return integer_product(n, (Quantized){in[0], NULL, in[2]}, (Quantized){in[1], NULL, in[3]});
}

static Value *linear_matmul(Import *n) {
  Quantized a = quantized_input(n, 0);
  return requantize(n, real_product(n, a, quantized_input(n, 3)), 6, a.integers);
}

static Value *matmul_integer_to_float(Import *n) {
  Value **in = n->inputs;
  Value *y = real_product(n, (Quantized){in[0], in[2], in[4]}, (Quantized){in[1], in[3], in[5]});
  return onnx_plus(n, y, in[6]);
}

static Value *dynamic_matmul(Import *n) {
  Quantized a = quantize_to_fit(n, n->inputs[0]);
  return onnx_plus(n, real_product(n, a, quantized_input(n, 1)), n->inputs[4]);
}

static Value *quantized_attention(Import *n) {
  enum { X, WEIGHT, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO, WEIGHT_ZERO, PAST };
  Value **in = n->inputs;
  Value *packed = real_product(n, (Quantized){in[X], in[X_SCALE], in[X_ZERO]},
                               (Quantized){in[WEIGHT], in[WEIGHT_SCALE], in[WEIGHT_ZERO]});
  return onnx_packed_attention(n, ir_add(n->b, packed, in[BIAS]), in[MASK], in[PAST], NULL);
}

static Value *quantized_gemm(Import *n) {
  Quantized a = quantized_input(n, 0);
  Quantized b = quantized_input(n, 3);
  a.integers = onnx_int(n, "transA", 0) ? ir_transpose(n->b, a.integers, 0, 1) : a.integers;
  b.integers = onnx_int(n, "transB", 0) ? ir_transpose(n->b, b.integers, 0, 1) : b.integers;
  Value *sums = onnx_plus(n, integer_product(n, a, b), n->inputs[6]);
  Value *y = scaled_sums(n, sums, onnx_scaled(n, a.scale, onnx_real(n, "alpha", 1)), b.scale);
  return n->inputs[7] ? requantize(n, y, 7, a.integers) : y;
}

static Value *integer_conv(Import *n, Quantized x, Quantized weight, Value *bias) {
  Value *image = centered_along(n, x, 1);
  return onnx_conv(n, image, centered_along(n, weight, 0), bias);
}

static Value *conv_integer(Import *n) {
  Value **in = n->inputs;
  return integer_conv(n, (Quantized){in[0], NULL, in[2]}, (Quantized){in[1], NULL, in[3]}, NULL);
}

static Value *linear_conv(Import *n) {
  Quantized x = quantized_input(n, 0);
  Quantized weight = quantized_input(n, 3);
  Value *sums = integer_conv(n, x, weight, n->inputs[8]);
  return requantize(n, scaled_sums(n, sums, x.scale, shaped_for(n, weight.scale, sums, 1, 0)), 6,
                    x.integers);
}

static Value *real_input(Import *n, int first) {
  Quantized x = quantized_input(n, first);
  return ir_dequantize_in_steps(n->b, x.integers, x.scale, x.zero);
}

static Value *linear_binary(Import *n) {
  Value *x = real_input(n, 0);
  return requantize(n, onnx_binary(n, n->rule->op, x, real_input(n, 3)), 6, n->inputs[0]);
}

enum { OF_SIGMOID, OF_LEAKY_RELU, OF_SOFTMAX, OF_POOL, OF_GLOBAL_POOL };

static Value *real_function(Import *n, Value *x) {
  if (onnx_int(n, "channels_last", 0) || onnx_int(n, "opset", 13) < 13) {
    return onnx_refuse(n, "netc has no rule for channels_last, or for a softmax before opset 13");
  }
  switch (n->rule->variant) {
  case OF_SIGMOID:
    return onnx_unary(n, "sigmoid", x);
  case OF_LEAKY_RELU:
    return ir_apply(n->b, &op_leaky_relu, &(LeakyReluAttrs){onnx_real(n, "alpha", 0.01)}, x);
  case OF_SOFTMAX:
    return ir_apply(n->b, &op_softmax, &(SoftmaxAttrs){onnx_int(n, "axis", -1)}, x);
  case OF_POOL:
    return onnx_average_pool(n, x);
  default:
    return onnx_global_average(n, x);
  }
}

static Value *linear_unary(Import *n) {
  return requantize(n, real_function(n, real_input(n, 0)), 3, n->inputs[0]);
}

// (scale, zero point), and then three inputs for each part.
static Value *linear_concat(Import *n) {
  if (!onnx_require(n, n->input_count % 3 == 2, "needs three inputs for each part")) {
    return NULL;
  }
  ValueList parts = {0};
  for (int first = 2; first < n->input_count; first += 3) {
    list_push(n->arena, &parts, real_input(n, first));
  }
  int axis = onnx_axis(n, n->inputs[2], onnx_required_int(n, "axis"));
  return requantize(n, ir_concat(n->b, parts.items, parts.count, axis), 0, n->inputs[2]);
}

// ONNX Runtime packs two 4-bit elements into each byte of the last axis, just as netc stores u4.
static Value *unpacked(Import *n, Operand *operand, int64_t bits, Use use) {
  const StoredTensor *stored = operand->stored;
  if (bits == 8 || (stored && stored->type.dtype != DTYPE_U8)) {
    return onnx_tensor(n, operand, use);
  }
  if (bits != 4 || !stored || stored->type.shape.rank == 0 ||
      (operand->tensor && operand->tensor->type.dtype != DTYPE_U4)) {
    return onnx_refuse(n, "netc unpacks only stored weights of 4 or 8 bits");
  }
  StoredTensor *halves = COPY_ARRAY(n->b->arena, StoredTensor, stored, 1);
  Shape shape = stored->type.shape;
  halves->type = type_of(
      DTYPE_U4, shape_with(n->b->arena, shape, -1, size_times(n->calc, 2, shape_dim(shape, -1))));
  operand->stored = halves;
  return onnx_tensor(n, operand, use);
}

// Rows of zero points are padded to whole bytes. Without any, the zero is in the middle.
static Value *block_zeros(Import *n, Operand *operand, int64_t bits, const Value *scales,
                          bool is_signed) {
  if (!operand) {
    return is_signed ? NULL : ir_number_like(n->b, scales, bits == 8 ? 128 : 8);
  }
  Value *zeros = unpacked(n, operand, bits, USE_BUFFER);
  if (!onnx_require_rank(n, scales, 1, MAX_RANK)) {
    return zeros;
  }
  zeros = ir_reshape(n->b, zeros, shape_with(n->arena, scales->type.shape, -1, size_of(-1)));
  return ir_narrow(n->b, zeros, rank_of(scales) - 1, size_of(0), onnx_dim(n, scales, -1));
}

static Value *matmul_n_bits(Import *n) {
  enum { X, WEIGHT, SCALES, ZEROS, GROUPS, BIAS };
  Builder *b = n->b;
  Operand **in = n->operands;
  int64_t bits = onnx_int(n, "bits", 4);
  Size depth = size_of(onnx_required_int(n, "K"));
  Size rows = size_of(onnx_required_int(n, "N"));
  Size block = size_of(onnx_required_int(n, "block_size"));
  Size blocks = size_ceil_div(n->calc, depth, block);
  onnx_lacks_inputs(n, INPUT(GROUPS), "group indices");
  Value *x = onnx_tensor(n, in[X], USE_ANY);
  Value *weight =
      ir_reshape(n->b, unpacked(n, in[WEIGHT], bits, USE_PARAMETER), SHAPE(rows, blocks, block));
  Value *scales = ir_reshape(n->b, onnx_tensor(n, in[SCALES], USE_BUFFER), SHAPE(rows, blocks));
  Value *zeros = block_zeros(n, in[ZEROS], bits, scales, false);
  zeros = in[ZEROS] ? ir_unsqueeze(b, zeros, 2) : zeros;
  weight = centered(n, weight, zeros, scales->type.dtype);
  weight = ir_mul(b, weight, ir_unsqueeze(b, scales, 2));
  Size padded = size_mul(n->calc, blocks, block);
  weight = ir_reshape(b, weight, SHAPE(rows, padded));
  weight = size_equal(padded, depth) ? weight : ir_narrow(b, weight, 1, size_of(0), depth);
  return ir_linear(b, x, weight, in[BIAS] ? onnx_tensor(n, in[BIAS], USE_PARAMETER) : NULL);
}

// An embedding table whose rows are quantised in blocks. Only the rows that it takes are restored.
static Value *gather_blocks(Import *n) {
  enum { TABLE, INDICES, SCALES, ZEROS };
  Operand **in = n->operands;
  int64_t bits = onnx_int(n, "bits", 4);
  int64_t block = onnx_int(n, "block_size", 128);
  Value *table = unpacked(n, in[TABLE], bits, USE_PARAMETER);
  Value *indices = onnx_tensor(n, in[INDICES], USE_ANY);
  Value *scales = onnx_tensor(n, in[SCALES], USE_BUFFER);
  if (rank_of(table) != 2 || onnx_axis(n, table, onnx_int(n, "gather_axis", 0)) != 0 ||
      onnx_axis(n, table, onnx_int(n, "quantize_axis", 1)) != 1) {
    return onnx_refuse(n, "netc has a rule only for the rows of a matrix");
  }
  Value *rows = onnx_gather(n, table, 0, indices);
  Value *zeros = block_zeros(n, in[ZEROS], bits, scales, dtype_is_signed(table->type.dtype));
  zeros = in[ZEROS] ? shaped_for(n, onnx_gather(n, zeros, 0, indices), rows, -1, block) : zeros;
  Value *factors = shaped_for(n, onnx_gather(n, scales, 0, indices), rows, -1, block);
  return ir_mul(n->b, centered(n, rows, zeros, scales->type.dtype), factors);
}

// The scale and zero point that follow an input.
#define AFTER(input) (INPUT((input) + 1) | INPUT((input) + 2))

#define LINEAR_RULES                                                                               \
  RULE(QuantizeLinear, quantize_linear, 2, 3, .buffers = AFTER(0), .ignored = "saturate"),         \
      RULE(DequantizeLinear, dequantize_linear, 2, 3, .parameters = INPUT(0), .buffers = AFTER(0))
#define LINEAR_UNARY(type, function)                                                               \
  RULE(type, linear_unary, 2, 5, .variant = (function), .buffers = AFTER(0) | AFTER(2))
#define LINEAR_BINARY(type, name)                                                                  \
  RULE(type, linear_binary, 2, 8, .op = (name), .buffers = AFTER(0) | AFTER(3) | AFTER(5))

static const OnnxRule standard[] = {
    LINEAR_RULES,
    RULE(DynamicQuantizeLinear, dynamic_quantize, 1, 1),
    RULE(MatMulInteger, matmul_integer, 2, 4, .buffers = AFTER(1)),
    RULE(ConvInteger, conv_integer, 2, 4, .buffers = AFTER(1)),
    RULE(QLinearMatMul, linear_matmul, 8, 8, .buffers = AFTER(0) | AFTER(3) | AFTER(5)),
    RULE(QLinearConv, linear_conv, 8, 9, .parameters = INPUT(3) | INPUT(8),
         .buffers = AFTER(0) | AFTER(3) | AFTER(5)),
    {0},
};

static const OnnxRule microsoft[] = {
    LINEAR_RULES,
    RULE(MatMulNBits, matmul_n_bits, 3, 6, .takes_operands = true, .ignored = "accuracy_level"),
    RULE(GatherBlockQuantized, gather_blocks, 3, 4, .takes_operands = true),
    RULE(MatMulIntegerToFloat, matmul_integer_to_float, 4, 7, .buffers = AFTER(1) | AFTER(3)),
    RULE(DynamicQuantizeMatMul, dynamic_matmul, 3, 5, .buffers = AFTER(1)),
    RULE(QGemm, quantized_gemm, 2, 9, .parameters = INPUT(3) | INPUT(6),
         .buffers = AFTER(0) | AFTER(3) | AFTER(6)),
    RULE(QAttention, quantized_attention, 5, 9, .buffers = AFTER(2) | AFTER(5)),
    LINEAR_BINARY(QLinearAdd, "add"),
    LINEAR_BINARY(QLinearMul, "mul"),
    LINEAR_UNARY(QLinearSigmoid, OF_SIGMOID),
    LINEAR_UNARY(QLinearLeakyRelu, OF_LEAKY_RELU),
    LINEAR_UNARY(QLinearSoftmax, OF_SOFTMAX),
    LINEAR_UNARY(QLinearAveragePool, OF_POOL),
    LINEAR_UNARY(QLinearGlobalAveragePool, OF_GLOBAL_POOL),
    RULE(QLinearConcat, linear_concat, 5, VARIADIC),
    {0},
};

const OnnxFamily onnx_quantized = {
    .title = "Quantisation", .standard = standard, .microsoft = microsoft};
