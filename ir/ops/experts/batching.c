// Each primitive has a rule that adds a first axis to it. A composite is decomposed aside, and its
// parts are batched in turn. Constants stay single until an op needs them stacked.
#include "ir/ops/experts/batching.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/experts/picks.h"
#include "ir/ops/loops.h"
#include "ir/ops/movement.h"
#include "ir/ops/products.h"
#include "support/map.h"

typedef struct {
  Builder *b;
  Builder aside; // Holds the decompositions.
  Size count;
  Map built; // From each value of the graph or of a decomposition to what stands for it.
} Batcher;

static void remember(Batcher *batcher, Value *single, Value *built) {
  Arena *arena = batcher->b->arena;
  map_put_bytes(arena, &batcher->built, COPY_ARRAY(arena, Value *, &single, 1), sizeof(Value *),
                built);
}

static Value *built_for(const Batcher *batcher, Value *single) {
  return map_get_bytes(&batcher->built, &single, sizeof(Value *));
}

static Shape stacked_shape(const Batcher *batcher, Shape shape) {
  return shape_insert(batcher->b->arena, shape, 0, batcher->count);
}

static Value *stacked(const Batcher *batcher, Value *single) {
  Value *built = built_for(batcher, single);
  return built->type.shape.rank > single->type.shape.rank
             ? built
             : ir_expand(batcher->b, built, stacked_shape(batcher, single->type.shape));
}

static Value *apply_to_stacks(const Batcher *batcher, const Node *node, const void *attrs) {
  Value **inputs = NEW_ARRAY(batcher->b->arena, Value *, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    inputs[i] = stacked(batcher, node->inputs[i]);
  }
  return node_result(ir_node(batcher->b, node->op, attrs, inputs, node->input_count));
}

// Broadcasting aligns the last axes, so a stack of lower rank gets axes of size 1 after its first.
static Value *batch_map(const Batcher *batcher, const Node *node) {
  Value **inputs = NEW_ARRAY(batcher->b->arena, Value *, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    inputs[i] = built_for(batcher, node->inputs[i]);
    int rank = node_input_shape(node, i).rank;
    bool is_stack = inputs[i]->type.shape.rank > rank;
    for (; is_stack && rank < node_shape(node).rank; rank++) {
      inputs[i] = ir_unsqueeze(batcher->b, inputs[i], 1);
    }
  }
  return node_result(ir_node(batcher->b, node->op, node->attrs, inputs, node->input_count));
}

static Value *batch_view(const Batcher *batcher, const Node *node) {
  Arena *arena = batcher->b->arena;
  ViewAttrs view = *(const ViewAttrs *)node->attrs;
  int rows = view.start.rank;
  int columns =
      node->op->primitive == PRIMITIVE_VIEW ? view.shape.rank : node_input_shape(node, 0).rank;
  int64_t *steps = NEW_ARRAY(arena, int64_t, (rows + 1) * (columns + 1));
  steps[0] = 1;
  for (int row = 0; row < rows; row++) {
    for (int column = 0; column < columns; column++) {
      steps[(row + 1) * (columns + 1) + column + 1] = view.step.items[row * columns + column];
    }
  }
  view.shape = stacked_shape(batcher, view.shape);
  view.start = shape_insert(arena, view.start, 0, size_of(0));
  view.step = (Ints){(rows + 1) * (columns + 1), steps};
  return apply_to_stacks(batcher, node, &view);
}

// 0, then each axis moved up by one. -1 stays.
static Ints after_new_axis(Arena *arena, Ints axes) {
  int64_t *items = NEW_ARRAY(arena, int64_t, axes.count + 1);
  for (int i = 0; i < axes.count; i++) {
    items[i + 1] = axes.items[i] < 0 ? -1 : axes.items[i] + 1;
  }
  return (Ints){axes.count + 1, items};
}

static Value *batch_reduce(const Batcher *batcher, const Node *node) {
  ReduceAttrs attrs = *(const ReduceAttrs *)node->attrs;
  attrs.axes.items = after_new_axis(batcher->b->arena, attrs.axes).items + 1;
  return apply_to_stacks(batcher, node, &attrs);
}

static Value *batch_contract(const Batcher *batcher, const Node *node) {
  const ContractAttrs *single = node->attrs;
  ContractAttrs nest = {.sum = single->sum,
                        .loops = stacked_shape(batcher, single->loops),
                        .result_rank = single->result_rank + 1,
                        .a_loops = after_new_axis(batcher->b->arena, single->a_loops),
                        .b_loops = after_new_axis(batcher->b->arena, single->b_loops)};
  return apply_to_stacks(batcher, node, &nest);
}

// The sets become further groups: of a filter's axis 0, and of axis 1 of the other two parts.
static Shape regrouped(const Batcher *batcher, Shape shape, bool is_filter) {
  int axis = is_filter ? 0 : 1;
  return shape_with(batcher->b->arena, shape, axis,
                    size_mul(batcher->b->calc, batcher->count, shape.dims[axis]));
}

static Value *batch_convolution(const Batcher *batcher, const Node *node) {
  Builder *b = batcher->b;
  bool gives_filter = node->op->primitive == PRIMITIVE_CONVOLVE_FILTER;
  Value *inputs[2];
  for (int i = 0; i < 2; i++) {
    bool is_filter = i == 1 && !gives_filter;
    Value *stack = stacked(batcher, node->inputs[i]);
    inputs[i] = ir_reshape(b, is_filter ? stack : ir_transpose(b, stack, 0, 1),
                           regrouped(batcher, node_input_shape(node, i), is_filter));
  }
  ConvolveAttrs attrs = *(const ConvolveAttrs *)node->attrs;
  Shape apart = shape_insert(b->arena, attrs.shape, gives_filter ? 0 : 1, batcher->count);
  attrs.shape = regrouped(batcher, attrs.shape, gives_filter);
  attrs.groups = (int64_t)(attrs.groups * batcher->count.value);
  Value *result = ir_reshape(b, node_result(ir_node(b, node->op, &attrs, inputs, 2)), apart);
  return gives_filter ? result : ir_transpose(b, result, 0, 1);
}

// What a loop slices, and what its states start from, must be ready before it begins.
static void stack_what_enters(Batcher *batcher, const Node *loop) {
  Node *const *part = &batcher->aside.graph->nodes.items[loop->id + 1];
  for (; (*part)->op->primitive != PRIMITIVE_LOOP_END; part++) {
    if (primitive_is_of_loop((*part)->op->primitive)) {
      remember(batcher, (*part)->inputs[1], stacked(batcher, (*part)->inputs[1]));
    }
  }
}

// One loop serves all the sets, so the first operand, which only names it, is not stacked.
static Value *batch_part_of_loop(Batcher *batcher, const Node *node) {
  if (node->op->primitive == PRIMITIVE_LOOP) {
    stack_what_enters(batcher, node);
  }
  Value **inputs = NEW_ARRAY(batcher->b->arena, Value *, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    inputs[i] = i == 0 ? built_for(batcher, node->inputs[i]) : stacked(batcher, node->inputs[i]);
  }
  Primitive primitive = node->op->primitive;
  bool has_axis = primitive == PRIMITIVE_LOOP_SLICE || primitive == PRIMITIVE_LOOP_STACK;
  const void *attrs = has_axis ? &(ConcatAttrs){loop_axis(node) + 1} : node->attrs;
  return node_result(ir_node(batcher->b, node->op, attrs, inputs, node->input_count));
}

static Value *batch_primitive(const Batcher *batcher, const Node *node) {
  switch (node->op->primitive) {
  case PRIMITIVE_MAP:
    return batch_map(batcher, node);
  case PRIMITIVE_RESHAPE:
    return ir_reshape(batcher->b, stacked(batcher, node->inputs[0]),
                      stacked_shape(batcher, node_shape(node)));
  case PRIMITIVE_VIEW:
  case PRIMITIVE_UNVIEW:
    return batch_view(batcher, node);
  case PRIMITIVE_CONCAT:
    return apply_to_stacks(batcher, node,
                           &(ConcatAttrs){((const ConcatAttrs *)node->attrs)->dim + 1});
  case PRIMITIVE_GATHER:
  case PRIMITIVE_SCATTER: {
    const IndexAttrs *single = node->attrs;
    return apply_to_stacks(batcher, node, &(IndexAttrs){single->dim + 1, single->combine});
  }
  case PRIMITIVE_REDUCE:
  case PRIMITIVE_SCAN:
    return batch_reduce(batcher, node);
  case PRIMITIVE_TOP_INDICES: {
    const TopAttrs *single = node->attrs;
    return apply_to_stacks(batcher, node,
                           &(TopAttrs){single->k, single->dim + 1, single->smallest});
  }
  case PRIMITIVE_CONTRACT:
    return batch_contract(batcher, node);
  case PRIMITIVE_CONVOLVE:
  case PRIMITIVE_CONVOLVE_TRANSPOSED:
  case PRIMITIVE_CONVOLVE_FILTER:
    return batch_convolution(batcher, node);
  default:
    ir_fail(batcher->b, "'%s' cannot run inside an expert: it is a %s op", node->name,
            node->op->name);
    return NULL;
  }
}

// It stays whole, so that each set gets a mask of its own. Its seed goes by its name.
static Value *batch_dropout(const Batcher *batcher, const Node *node) {
  Builder *b = batcher->b;
  const char *outer = b->name;
  b->name = string_format(b->arena, "%s.%s", outer, node->name);
  Value *dropped = apply_to_stacks(batcher, node, node->attrs);
  b->name = outer;
  return dropped;
}

static bool is_picked_linear(const Batcher *batcher, const Node *node) {
  Shape y = node_shape(node);
  return node->op == &op_linear && built_for(batcher, node->inputs[1])->node->op == &op_pick &&
         size_is(shape_elements(batcher->b->calc, shape_range(y, 0, y.rank - 1)), 1);
}

static Value *batch_picked_linear(const Batcher *batcher, const Node *node) {
  Builder *b = batcher->b;
  Value *rows = ir_reshape(b, stacked(batcher, node->inputs[0]),
                           SHAPE(batcher->count, shape_dim(node_input_shape(node, 0), -1)));
  Value *y = ir_picked_linear(b, rows, built_for(batcher, node->inputs[1])->node);
  if (node->inputs[2]) {
    y = ir_add(b, y, built_for(batcher, node->inputs[2]));
  }
  return ir_reshape(b, y, stacked_shape(batcher, node_shape(node)));
}

static void copy_constant(Batcher *batcher, const Node *node) {
  Value **inputs = NEW_ARRAY(batcher->b->arena, Value *, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    inputs[i] = node->inputs[i] ? built_for(batcher, node->inputs[i]) : NULL;
  }
  const Node *copy = ir_clone(batcher->b, node, inputs);
  for (int i = 0; i < node->results.count; i++) {
    remember(batcher, node->results.items[i], copy->results.items[i]);
  }
}

static void batch_node(Batcher *batcher, const Node *node);

// The recursion is only as deep as composites are nested.
static void batch_composite(Batcher *batcher, const Node *node) {
  Builder *b = batcher->b;
  const Graph *parts = batcher->aside.graph;
  int first = parts->nodes.count;
  Value **results = NEW_ARRAY(b->arena, Value *, node->results.count);
  node->op->decompose(&batcher->aside, node, results);
  b->failed = batcher->aside.failed;
  for (int i = first, end = parts->nodes.count; i < end && !b->failed; i++) {
    batch_node(batcher, parts->nodes.items[i]);
  }
  for (int i = 0; i < node->results.count && !b->failed; i++) {
    remember(batcher, node->results.items[i], built_for(batcher, results[i]));
  }
}

static void batch_node(Batcher *batcher, const Node *node) {
  if (node->constant) {
    copy_constant(batcher, node);
  } else if (node->op == &op_training_dropout) {
    remember(batcher, node_result(node), batch_dropout(batcher, node));
  } else if (is_picked_linear(batcher, node)) {
    remember(batcher, node_result(node), batch_picked_linear(batcher, node));
  } else if (primitive_is_of_loop(node->op->primitive)) {
    remember(batcher, node_result(node), batch_part_of_loop(batcher, node));
  } else if (node->op->primitive == PRIMITIVE_NONE && node->op->decompose) {
    batch_composite(batcher, node);
  } else {
    remember(batcher, node_result(node), batch_primitive(batcher, node));
  }
}

Value *ir_apply_batched(Builder *b, const Graph *graph, Value *const *inputs, Size count) {
  Batcher batcher = {.b = b, .aside = *b, .count = count};
  batcher.aside.graph = graph_new(b->arena, graph->name);
  batcher.aside.graph->training = graph->training;
  for (int i = 0; i < graph->inputs.count; i++) {
    remember(&batcher, graph->inputs.items[i], inputs[i]);
  }
  for (int i = 0; i < graph->nodes.count && !b->failed; i++) {
    const Node *node = graph->nodes.items[i];
    if (!built_for(&batcher, node_result(node))) {
      batch_node(&batcher, node);
    }
  }
  return b->failed ? inputs[0] : stacked(&batcher, graph->outputs.items[0].value);
}
