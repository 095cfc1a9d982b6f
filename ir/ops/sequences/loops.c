// The primitives of a loop. They have no rules of their own for costs and gradients: a loop is
// counted unrolled (passes/transform/unroll.h), and differentiated as a whole.
#include "ir/ops/loops.h"

#include <assert.h>

static bool infer_marker(Builder *b, Node *node) {
  return ir_add_result(b, node, DTYPE_I64, (Shape){0});
}

static bool infer_like_operand(Builder *b, Node *node) {
  Type type = node->inputs[1]->type;
  return ir_add_result(b, node, type.dtype, type.shape);
}

static bool slice_infer(Builder *b, Node *node) {
  Type x = node->inputs[1]->type;
  assert(shape_extent(x.shape, loop_axis(node)) == loop_attrs(node)->trips);
  return ir_add_result(b, node, x.dtype, shape_without(b->arena, x.shape, loop_axis(node)));
}

static bool stack_infer(Builder *b, Node *node) {
  Type x = node->inputs[1]->type;
  Size trips = size_of(loop_attrs(node)->trips);
  return ir_add_result(b, node, x.dtype, shape_insert(b->arena, x.shape, loop_axis(node), trips));
}

#define LOOP_OP(label, kind, rule, ...)                                                            \
  {                                                                                                \
    .name = (label), .exposure = EXPOSE_INTERNAL, .primitive = (kind), .infer = (rule),            \
    __VA_ARGS__                                                                                    \
  }
#define ALONG_AN_AXIS .attrs_size = sizeof(ConcatAttrs), .is_movement = true

static const OpDef op_loop =
    LOOP_OP("loop", PRIMITIVE_LOOP, infer_marker, .attrs_size = sizeof(LoopAttrs));
static const OpDef op_loop_slice =
    LOOP_OP("loop_slice", PRIMITIVE_LOOP_SLICE, slice_infer, ALONG_AN_AXIS);
static const OpDef op_loop_state = LOOP_OP("loop_state", PRIMITIVE_LOOP_STATE, infer_like_operand,
                                           .attrs_size = sizeof(StateAttrs), .is_movement = true);
static const OpDef op_loop_end =
    LOOP_OP("loop_end", PRIMITIVE_LOOP_END, infer_marker, .is_movement = true);
static const OpDef op_loop_stack =
    LOOP_OP("loop_stack", PRIMITIVE_LOOP_STACK, stack_infer, ALONG_AN_AXIS);
static const OpDef op_loop_last =
    LOOP_OP("loop_last", PRIMITIVE_LOOP_LAST, infer_like_operand, .is_movement = true);
static const OpDef op_loop_total =
    LOOP_OP("loop_total", PRIMITIVE_LOOP_TOTAL, infer_like_operand, .is_movement = false);

Value *ir_loop(Builder *b, LoopAttrs attrs) {
  assert(attrs.trips > 0);
  return node_result(ir_node(b, &op_loop, &attrs, NULL, 0));
}

Value *ir_loop_slice(Builder *b, Value *loop, Value *x, int dim) {
  return ir_apply(b, &op_loop_slice, &(ConcatAttrs){dim}, loop, x);
}

Value *ir_loop_state(Builder *b, Value *loop, Value *first) {
  return ir_apply(b, &op_loop_state, NULL, loop, first);
}

Value *ir_loop_empty_state(Builder *b, Value *loop, Value *zeros) {
  return ir_apply(b, &op_loop_state, &(StateAttrs){.starts_empty = true}, loop, zeros);
}

Value *ir_loop_end(Builder *b, Value *loop, const Carried *carried, int count) {
  ValueList operands = {0};
  list_push(b->arena, &operands, loop);
  for (int i = 0; i < count; i++) {
    assert(b->failed || carried[i].state->type.dtype == carried[i].next->type.dtype);
    list_push(b->arena, &operands, carried[i].state);
    list_push(b->arena, &operands, carried[i].next);
  }
  return node_result(ir_node(b, &op_loop_end, NULL, operands.items, operands.count));
}

Value *ir_loop_stack(Builder *b, Value *end, Value *x, int dim) {
  return ir_apply(b, &op_loop_stack, &(ConcatAttrs){dim}, end, x);
}

Value *ir_loop_last(Builder *b, Value *end, Value *state) {
  return ir_apply(b, &op_loop_last, NULL, end, state);
}

Value *ir_loop_total(Builder *b, Value *end, Value *x) {
  return ir_apply(b, &op_loop_total, NULL, end, x);
}
