// The new value of a state. One step only hands it on; what runs several steps stores it.
#include "ir/ops/products.h"
#include "ir/ops/sequences.h"

static bool keep_infer(Builder *b, Node *node) {
  Type x = node->inputs[0]->type;
  Type stored = node->inputs[1]->type;
  if (x.dtype != stored.dtype || !same_extents(x.shape, stored.shape)) {
    return ir_fail(b, "the state '%s' is %s, so it cannot keep %s", node->inputs[1]->node->name,
                   type_text(b->arena, stored), type_text(b->arena, x));
  }
  return ir_add_result(b, node, x.dtype, x.shape);
}

static void keep_decompose(Builder *b, const Node *node, Value **results) {
  (void)b;
  results[0] = node->inputs[0];
}

const OpDef op_keep = {
    .name = "keep",
    .summary = "`keep(stored, x)` makes `x` what the next step reads from the `state` `stored`, "
               "and gives `x`.",
    .exposure = EXPOSE_SYNTAX,
    .params = PARAMS(OPERAND(x), OPERAND(stored)),
    .infer = keep_infer,
    .decompose = keep_decompose,
    .is_view = true,
    .is_movement = true,
};
