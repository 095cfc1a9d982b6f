// Stand-ins for ops that netc lacks. They have shapes, and can neither run nor be differentiated.
#include "ir/ops/movement.h"

static bool custom_infer(Builder *b, Node *node) {
  const CustomAttrs *attrs = node->attrs;
  if (attrs->macs.value < 0 || attrs->flops.value < 0) {
    return ir_fail(b, "custom cannot cost less than nothing, but has macs=%s and flops=%s",
                   size_text(b->arena, attrs->macs), size_text(b->arena, attrs->flops));
  }
  DType dtype = DTYPE_F32;
  for (int i = node->input_count - 1; i >= 0; i--) {
    if (dtype_is_float(node->inputs[i]->type.dtype)) {
      dtype = node->inputs[i]->type.dtype;
    }
  }
  return ir_add_result(b, node, dtype, attrs->shape);
}

static Cost custom_cost(Calc *calc, const Node *node) {
  (void)calc;
  const CustomAttrs *attrs = node->attrs;
  return (Cost){.macs = attrs->macs, .flops = attrs->flops};
}

const OpDef op_custom = {
    .name = "custom",
    .summary = "An op that netc lacks. It is counted as stated, and cannot run.",
    .params = PARAMS({.name = "inputs", .kind = PARAM_TENSORS},
                     ATTRIBUTE(CustomAttrs, shape, PARAM_SIZES),
                     ATTRIBUTE(CustomAttrs, macs, PARAM_SIZE, .fallback = "0"),
                     ATTRIBUTE(CustomAttrs, flops, PARAM_SIZE, .fallback = "2 * macs")),
    .attrs_size = sizeof(CustomAttrs),
    .infer = custom_infer,
    .cost = custom_cost,
};

static bool unknown_infer(Builder *b, Node *node) {
  UnknownAttrs *attrs = node->attrs;
  Type *types = COPY_ARRAY(b->arena, Type, attrs->result_types, attrs->result_count);
  attrs->result_types = types;
  for (int i = 0; i < attrs->result_count; i++) {
    types[i].shape = shape_copy(b->arena, types[i].shape);
    if (!ir_add_result(b, node, types[i].dtype, types[i].shape)) {
      return false;
    }
  }
  return true;
}

const OpDef op_unknown = {
    .name = "unknown",
    .summary = "An imported op that netc does not know. It is listed as uncounted.",
    .exposure = EXPOSE_INTERNAL,
    .params = PARAMS({.name = "inputs", .kind = PARAM_TENSORS},
                     ATTRIBUTE(UnknownAttrs, op_type, PARAM_STRING)),
    .attrs_size = sizeof(UnknownAttrs),
    .infer = unknown_infer,
};

const OpFamily declared_family = {.title = "Declared ops", .ops = OPS(&op_custom, &op_unknown)};
