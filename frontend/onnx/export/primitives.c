// Writes netc's primitives, so that an op with no customary form exports through its decomposition.
#include "frontend/onnx/export/writer.h"
#include "ir/ops/elementwise.h"

// ONNX and its runtimes lack most arithmetic on bools and on narrow integers.
static DType widened(DType dtype) {
  return !dtype_is_float(dtype) && dtype_bits(dtype) < 32 ? DTYPE_I32 : dtype;
}

// BitShift takes unsigned operands. A negative number shifts right as its complement does.
static Name write_shift(Writer *w, bool right, DType dtype, Name x, Name amount) {
  Name signs = NULL;
  if (right && dtype_is_signed(dtype)) {
    Name is_negative = WRITE(w, "Less", NULL, x, write_number(w, dtype, 0));
    signs = WRITE(w, "Neg", NULL, write_cast(w, is_negative, DTYPE_BOOL, dtype));
    x = WRITE(w, "BitwiseXor", NULL, x, signs);
  }
  x = write_cast(w, x, dtype, DTYPE_U64);
  x = WRITE(w, "BitShift", ATTRIBUTES(string_attribute("direction", right ? "RIGHT" : "LEFT")), x,
            write_cast(w, amount, dtype, DTYPE_U64));
  x = write_cast(w, x, DTYPE_U64, dtype);
  return signs ? WRITE(w, "BitwiseXor", NULL, x, signs) : x;
}

static Name write_scalar(Writer *w, const OpDef *op, DType dtype, const Name *in, int count) {
  static const char *const logic[SCALAR_COUNT][2] = {[SCALAR_AND] = {"BitwiseAnd", "And"},
                                                     [SCALAR_OR] = {"BitwiseOr", "Or"},
                                                     [SCALAR_XOR] = {"BitwiseXor", "Xor"},
                                                     [SCALAR_NOT] = {"BitwiseNot", "Not"}};
  switch (op->scalar) {
  case SCALAR_DIV:
    return WRITE(w, "Div", NULL, in[0], in[1]);
  case SCALAR_REM:
    return WRITE(w, "Mod", ATTRIBUTES(int_attribute("fmod", 1)), in[0], in[1]);
  case SCALAR_NOT_EQUAL:
    return WRITE(w, "Not", NULL, WRITE(w, "Equal", NULL, in[0], in[1]));
  case SCALAR_EXPM1: {
    Name power = WRITE(w, "Exp", NULL, in[0]);
    return WRITE(w, "Sub", NULL, power, write_number(w, dtype, 1));
  }
  case SCALAR_LOG1P:
    return WRITE(w, "Log", NULL, WRITE(w, "Add", NULL, in[0], write_number(w, dtype, 1)));
  case SCALAR_SHIFT_LEFT:
  case SCALAR_SHIFT_RIGHT:
    return write_shift(w, op->scalar == SCALAR_SHIFT_RIGHT, dtype, in[0], in[1]);
  case SCALAR_FLOOR:
  case SCALAR_ROUND:
    return dtype_is_float(dtype) ? WRITE(w, op->onnx, NULL, in[0]) : in[0];
  default: {
    const char *op_type = logic[op->scalar][dtype == DTYPE_BOOL];
    return write_op(w, op_type ? op_type : op->onnx, NULL, in, count);
  }
  }
}

static Name write_map(Writer *w, const Node *node) {
  ScalarOp scalar = node->op->scalar;
  DType result = node_result(node)->type.dtype;
  if (scalar == SCALAR_CAST) {
    return name_as(w, node->inputs[0], result);
  }
  bool is_logic = scalar >= SCALAR_AND && scalar <= SCALAR_NOT;
  bool compares = scalar >= SCALAR_EQUAL && scalar <= SCALAR_GREATER_EQUAL;
  DType dtype = map_operand_dtype(node);
  dtype = is_logic ? dtype : widened(dtype);
  Name operands[3] = {0};
  for (int i = 0; i < node->input_count; i++) {
    bool is_condition = scalar == SCALAR_SELECT && i == 0;
    operands[i] = name_as(w, node->inputs[i], is_condition ? DTYPE_BOOL : dtype);
  }
  Name y = write_scalar(w, node->op, dtype, operands, node->input_count);
  return compares ? y : write_cast(w, y, dtype, result);
}

static Name write_concat(Writer *w, const Node *node) {
  LIST(Name) parts = {0};
  for (int i = 0; i < node->input_count; i++) {
    if (shape_element_count(node_input_shape(node, i)) > 0) {
      list_push(w->arena, &parts, operand_name(w, node, i));
    }
  }
  Attribute axis = int_attribute("axis", ((const ConcatAttrs *)node->attrs)->dim);
  return parts.count == 1 ? parts.items[0]
                          : write_op(w, "Concat", ATTRIBUTES(axis), parts.items, parts.count);
}

static Name write_indexed(Writer *w, const Node *node) {
  static const char *const reductions[] = {[COMBINE_SUM] = "add",
                                           [COMBINE_PRODUCT] = "mul",
                                           [COMBINE_MAX] = "max",
                                           [COMBINE_MIN] = "min",
                                           [COMBINE_REPLACE] = "none"};
  const IndexAttrs *attrs = node->attrs;
  DType dtype = node_result(node)->type.dtype;
  Attribute axis = int_attribute("axis", attrs->dim);
  Name x = name_as(w, node->inputs[0], dtype);
  Name index = name_as(w, node->inputs[1], DTYPE_I64);
  if (node->op->primitive == PRIMITIVE_GATHER) {
    return WRITE(w, "GatherElements", ATTRIBUTES(axis), x, index);
  }
  return WRITE(w, "ScatterElements",
               ATTRIBUTES(axis, string_attribute("reduction", reductions[attrs->combine])), x,
               index, name_as(w, node->inputs[2], dtype));
}

// Axes in a chosen order, with their extents.
typedef struct {
  int count;
  int64_t axes[2 * MAX_RANK], extents[2 * MAX_RANK];
} Order;

static void order_add(Order *order, int64_t axis, int64_t extent) {
  order->axes[order->count] = axis;
  order->extents[order->count++] = extent;
}

static int64_t place_in(Ints list, int64_t item) {
  for (int i = 0; i < list.count; i++) {
    if (list.items[i] == item) {
      return i;
    }
  }
  return -1;
}

// ArgMax takes one axis, so the reduced ones are moved to the end and merged.
static Name write_position(Writer *w, const Node *node, Name x) {
  const ReduceAttrs *attrs = node->attrs;
  const char *op_type = attrs->combine == COMBINE_ARGMAX ? "ArgMax" : "ArgMin";
  if (attrs->axes.count == 1) {
    return WRITE(w, op_type, ATTRIBUTES(int_attribute("axis", attrs->axes.items[0])), x);
  }
  Order order = {0};
  for (int pass = 0; pass < 2; pass++) {
    for (int axis = 0; axis < node_shape(node).rank; axis++) {
      if ((place_in(attrs->axes, axis) >= 0) == pass) {
        order_add(&order, axis, 0);
      }
    }
  }
  int64_t rows = shape_element_count(node_shape(node));
  x = write_reshape(w, write_transpose(w, x, (Ints){order.count, order.axes}), (Ints){0},
                    INTS(rows, -1));
  x = WRITE(w, op_type, ATTRIBUTES(int_attribute("axis", 1)), x);
  return write_reshape(w, x, INTS(rows, 1), extents_of(w, node_shape(node)));
}

static Name write_accumulating(Writer *w, const Node *node) {
  static const char *const op_types[] = {[COMBINE_SUM] = "ReduceSum",
                                         [COMBINE_PRODUCT] = "ReduceProd",
                                         [COMBINE_MAX] = "ReduceMax",
                                         [COMBINE_MIN] = "ReduceMin"};
  const ReduceAttrs *attrs = node->attrs;
  DType result = node_result(node)->type.dtype;
  if (attrs->combine == COMBINE_ARGMAX || attrs->combine == COMBINE_ARGMIN) {
    return write_position(w, node,
                          name_as(w, node->inputs[0], widened(node->inputs[0]->type.dtype)));
  }
  Name x = name_as(w, node->inputs[0], widened(result));
  if (node->op->primitive == PRIMITIVE_SCAN) {
    x = WRITE(w, "CumSum", NULL, x, write_number(w, DTYPE_I64, (double)attrs->axes.items[0]));
  } else if (attrs->axes.count > 0) {
    x = WRITE(w, op_types[attrs->combine], NULL, x, write_ints(w, attrs->axes));
  }
  return write_cast(w, x, widened(result), result);
}

static Name write_top_indices(Writer *w, const Node *node) {
  const TopAttrs *attrs = node->attrs;
  Name inputs[2] = {name_as(w, node->inputs[0], widened(node->inputs[0]->type.dtype))};
  inputs[1] = write_ints(w, INTS((int64_t)attrs->k.value));
  Name outputs[2] = {0};
  write_node(
      w, "TopK",
      ATTRIBUTES(int_attribute("axis", attrs->dim), int_attribute("largest", !attrs->smallest)),
      inputs, 2, outputs, 2);
  return outputs[1];
}

// What a loop of a contraction becomes in [batch, rows, depth] @ [batch, depth, columns].
typedef enum { ROLE_BATCH, ROLE_ROWS, ROLE_DEPTH, ROLE_COLUMNS } LoopRole;

static LoopRole role_of(const ContractAttrs *nest, int loop) {
  if (loop >= nest->result_rank) {
    return ROLE_DEPTH;
  }
  if (place_in(nest->b_loops, loop) < 0) {
    return ROLE_ROWS;
  }
  return place_in(nest->a_loops, loop) < 0 ? ROLE_COLUMNS : ROLE_BATCH;
}

// The loops of three roles in turn. `merged` receives each role's total extent.
static Order loops_in_roles(const ContractAttrs *nest, const LoopRole roles[3], int64_t merged[3]) {
  Order loops = {0};
  for (int i = 0; i < 3; i++) {
    merged[i] = 1;
    for (int loop = 0; loop < nest->loops.rank; loop++) {
      if (role_of(nest, loop) == roles[i]) {
        order_add(&loops, loop, shape_extent(nest->loops, loop));
        merged[i] *= shape_extent(nest->loops, loop);
      }
    }
  }
  return loops;
}

// An operand is repeated along the loops that it lacks, so that the count of MACs is kept.
static Name write_matrices(Writer *w, const Node *node, int operand, const LoopRole roles[3]) {
  const ContractAttrs *nest = node->attrs;
  Ints own = operand == 0 ? nest->a_loops : nest->b_loops;
  Ints extents = extents_of(w, node_input_shape(node, operand));
  int64_t merged[3];
  Order loops = loops_in_roles(nest, roles, merged);
  Order order = {0};
  int64_t present[2 * MAX_RANK];
  for (int i = 0; i < loops.count; i++) {
    int64_t axis = place_in(own, loops.axes[i]);
    present[i] = axis < 0 ? 1 : extents.items[axis];
    if (axis >= 0) {
      order_add(&order, axis, extents.items[axis]);
    }
  }
  for (int axis = 0; axis < own.count; axis++) {
    if (own.items[axis] < 0) {
      order_add(&order, axis, 1);
    }
  }
  Name x = name_as(w, node->inputs[operand], widened(node_result(node)->type.dtype));
  x = write_transpose(w, x, (Ints){order.count, order.axes});
  Ints shape = {order.count, order.extents};
  if (shape_element_count(node_input_shape(node, operand)) != merged[0] * merged[1] * merged[2]) {
    x = write_reshape(w, x, shape, (Ints){loops.count, present});
    shape = (Ints){loops.count, loops.extents};
    x = write_expand(w, x, (Ints){loops.count, present}, shape);
  }
  return write_reshape(w, x, shape, (Ints){3, merged});
}

static Name write_contraction(Writer *w, const Node *node) {
  const ContractAttrs *nest = node->attrs;
  DType result = node_result(node)->type.dtype;
  if (shape_element_count(nest->loops) == 0) {
    return write_full(w, result, extents_of(w, node_shape(node)), 0);
  }
  Name a = write_matrices(w, node, 0, (LoopRole[]){ROLE_BATCH, ROLE_ROWS, ROLE_DEPTH});
  Name b = write_matrices(w, node, 1, (LoopRole[]){ROLE_BATCH, ROLE_DEPTH, ROLE_COLUMNS});
  int64_t merged[3];
  Order loops = loops_in_roles(nest, (LoopRole[]){ROLE_BATCH, ROLE_ROWS, ROLE_COLUMNS}, merged);
  Name y = write_reshape(w, WRITE(w, "MatMul", NULL, a, b), (Ints){3, merged},
                         (Ints){loops.count, loops.extents});
  int64_t order[MAX_RANK];
  for (int i = 0; i < loops.count; i++) {
    order[loops.axes[i]] = i;
  }
  return write_cast(w, write_transpose(w, y, (Ints){loops.count, order}), widened(result), result);
}

// Only convolutions that ONNX's attributes cannot describe come here, so padding is a step apart.
// ONNX convolves only floats.
static Name write_convolution(Writer *w, const Node *node) {
  const ConvolveAttrs *attrs = node->attrs;
  bool transposed = node->op->primitive == PRIMITIVE_CONVOLVE_TRANSPOSED;
  DType result = node_result(node)->type.dtype;
  DType dtype = dtype_is_float(result) ? result : DTYPE_F32;
  Shape image = transposed ? node_shape(node) : node_input_shape(node, 0);
  Shape features = transposed ? node_input_shape(node, 0) : node_shape(node);
  int64_t pads[2 * MAX_RANK] = {0};
  for (int axis = 2; axis < image.rank; axis++) {
    int64_t span =
        (shape_extent(features, axis) - 1) * attrs->stride.items[axis - 2] + 1 +
        (shape_extent(node_input_shape(node, 1), axis) - 1) * attrs->dilation.items[axis - 2];
    int64_t before = shape_extent(attrs->before, axis - 2);
    pads[axis] = transposed ? -before : before;
    pads[image.rank + axis] = (transposed ? -1 : 1) * (span - before - shape_extent(image, axis));
  }
  Ints padding = {2 * image.rank, pads};
  const Attribute *window = ATTRIBUTES(ints_attribute("strides", attrs->stride),
                                       ints_attribute("dilations", attrs->dilation),
                                       int_attribute("group", attrs->groups));
  Name x = name_as(w, node->inputs[0], dtype);
  Name filter = name_as(w, node->inputs[1], dtype);
  Name y = transposed
               ? write_pad(w, WRITE(w, "ConvTranspose", window, x, filter), dtype, padding, 0)
               : WRITE(w, "Conv", window, write_pad(w, x, dtype, padding, 0), filter);
  return write_cast(w, y, dtype, result);
}

static Name write_iota(Writer *w, const Node *node) {
  return write_range(w, shape_element_count(node_shape(node)));
}

static Name write_new_shape(Writer *w, const Node *node) {
  return write_reshape(w, operand_name(w, node, 0), extents_of(w, node_input_shape(node, 0)),
                       extents_of(w, node_shape(node)));
}

Name write_primitive(Writer *w, const Node *node) {
  // A filter's gradient is only in training graphs, which are not exported.
  static WriteRule *const rules[] = {[PRIMITIVE_IOTA] = write_iota,
                                     [PRIMITIVE_MAP] = write_map,
                                     [PRIMITIVE_RESHAPE] = write_new_shape,
                                     [PRIMITIVE_VIEW] = write_view,
                                     [PRIMITIVE_UNVIEW] = write_unview,
                                     [PRIMITIVE_CONCAT] = write_concat,
                                     [PRIMITIVE_GATHER] = write_indexed,
                                     [PRIMITIVE_SCATTER] = write_indexed,
                                     [PRIMITIVE_REDUCE] = write_accumulating,
                                     [PRIMITIVE_SCAN] = write_accumulating,
                                     [PRIMITIVE_TOP_INDICES] = write_top_indices,
                                     [PRIMITIVE_CONTRACT] = write_contraction,
                                     [PRIMITIVE_CONVOLVE] = write_convolution,
                                     [PRIMITIVE_CONVOLVE_TRANSPOSED] = write_convolution};
  return rules[node->op->primitive](w, node);
}
