// Dropout. In inference it is the identity. In training its mask is a hash of each element's
// position and a seed, which the update advances: so the mask takes no floating-point work, is the
// same on any number of threads, and can be computed wherever it is needed.
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/sources.h"

typedef struct {
  Shape shape;
} RandomBitsAttrs;

static bool random_bits_infer(Builder *b, Node *node) {
  if (node_input_shape(node, 0).rank > 0) {
    return ir_fail(b, "random_bits needs one number as its seed");
  }
  return ir_add_result(b, node, DTYPE_U32, ((const RandomBitsAttrs *)node->attrs)->shape);
}

static Value *xor_shifted(Builder *b, Value *bits, int distance) {
  return ir_binary(b, SCALAR_XOR, bits, ir_with_number(b, SCALAR_SHIFT_RIGHT, bits, distance));
}

// The finaliser of MurmurHash3, in which each bit of the operand affects all bits of the result.
static Value *mixed(Builder *b, Value *bits) {
  bits = ir_mul_number(b, xor_shifted(b, bits, 16), 0x85ebca6bU);
  bits = ir_mul_number(b, xor_shifted(b, bits, 13), 0xc2b2ae35U);
  return xor_shifted(b, bits, 16);
}

static void random_bits_decompose(Builder *b, const Node *node, Value **results) {
  Shape shape = node_shape(node);
  Value *key = mixed(b, ir_cast(b, node->inputs[0], DTYPE_U32));
  Value *positions = ir_cast(b, ir_arange(b, shape_elements(b->calc, shape)), DTYPE_U32);
  Value *hashed = ir_mul_number(b, ir_reshape(b, positions, shape), 0x9e3779b1U);
  results[0] = mixed(b, ir_binary(b, SCALAR_XOR, hashed, key));
}

static void random_bits_update(Builder *b, const Node *node) {
  ir_assign(b, node->inputs[0], ir_add_number(b, node->inputs[0], 1));
}

static const OpDef op_random_bits = {
    .name = "random_bits",
    .summary = "Uniform `u32`s that follow from a seed, which each training step advances.",
    .exposure = EXPOSE_INTERNAL,
    .params = PARAMS(OPERAND(seed), ATTRIBUTE(RandomBitsAttrs, shape, PARAM_SIZES)),
    .attrs_size = sizeof(RandomBitsAttrs),
    .infer = random_bits_infer,
    .decompose = random_bits_decompose,
    .gradient = gradient_none,
    .update = random_bits_update,
};

static double drop_rate(const Node *node) {
  return ((const DropoutAttrs *)node->attrs)->p;
}

static bool dropout_infer(Builder *b, Node *node) {
  double p = drop_rate(node);
  if (!(p >= 0 && p <= 1)) {
    return ir_fail(b, "dropout needs a probability from 0 to 1, but got %g", p);
  }
  if (b->graph->training && p > 0) {
    node->op = &op_training_dropout;
    return infer_like_float_input(b, node);
  }
  return ir_add_result(b, node, node->inputs[0]->type.dtype, node_input_shape(node, 0));
}

static void dropout_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = ir_apply(b, &op_identity, NULL, node->inputs[0]);
}

static const Param dropout_params[] = {
    OPERAND(x), ATTRIBUTE(DropoutAttrs, p, PARAM_REAL, .fallback = "0.5"), {0}};

const OpDef op_dropout = {
    .name = "dropout",
    .summary = "In training, zeroes each element with probability `p` and scales up the rest.",
    .params = dropout_params,
    .attrs_size = sizeof(DropoutAttrs),
    .infer = dropout_infer,
    .decompose = dropout_decompose,
    .is_view = true,
    .is_movement = true,
};

static Cost training_dropout_cost(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, 1);
}

static Value *new_seed(Builder *b, const Node *node) {
  Weight *seed = NEW(b->arena, Weight);
  // Shared calls have one name, and must not have one mask.
  seed->name = string_format(b->arena, "%s.seed_%d", node->name, node->origin->id);
  seed->role = ROLE_OPTIMIZER;
  seed->init = (Init){INIT_UNIFORM, INT32_MAX};
  return ir_weight(b, seed, (Type){.dtype = DTYPE_I64});
}

static void training_dropout_decompose(Builder *b, const Node *node, Value **results) {
  double p = drop_rate(node);
  Value *seed = new_seed(b, node);
  Value *bits = ir_apply(b, &op_random_bits, &(RandomBitsAttrs){node_shape(node)}, seed);
  Value *kept = ir_with_number(b, SCALAR_GREATER, bits, (uint32_t)(p * UINT32_MAX));
  results[0] = ir_keep_where(b, kept, ir_mul_number(b, node->inputs[0], p < 1 ? 1 / (1 - p) : 0));
}

const OpDef op_training_dropout = {
    .name = "dropout",
    .params = dropout_params,
    .attrs_size = sizeof(DropoutAttrs),
    .infer = infer_like_float_input,
    .cost = training_dropout_cost,
    .decompose = training_dropout_decompose,
    .is_movement = true,
};

const OpFamily dropout_family = {.title = "Dropout", .ops = OPS(&op_dropout, &op_random_bits)};
