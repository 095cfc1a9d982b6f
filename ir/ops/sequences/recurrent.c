// Recurrent layers, one direction of one layer each. The input's products with the weights do not
// depend on the state, so they are one contraction over all steps. The cell then steps through
// time in a loop.
#include "ir/ops/activations.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/loops.h"
#include "ir/ops/movement.h"
#include "ir/ops/products.h"
#include "ir/ops/sequences.h"

enum { INPUT, WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, HIDDEN, CELL };
enum { SIGMOID_FLOPS = 4 };

// The weights, and the state between steps. A state is [batch, hidden size].
typedef struct {
  Builder *b;
  Value *weight, *bias;
  Value *candidate_weight, *candidate_bias; // Of a GRU that resets before it multiplies.
  Value *hidden, *cell;
} Recurrence;

typedef struct {
  int gates;
  int flops; // For each element of the state, besides the products and the biases.
  // `driven` is this step's product of the input, with its bias.
  void (*step)(Recurrence *r, Value *driven);
} Cell;

static Value *sigmoid(Builder *b, Value *x) {
  return ir_apply(b, &op_sigmoid, NULL, x);
}

// Unlike separate slices, a split has a gradient that only joins its parts.
static Value *const *split_gates(Builder *b, Value *gates, int count) {
  Size part = b->failed ? size_of(1) : size_div(b->calc, gates->type.shape.dims[1], size_of(count));
  return ir_node(b, &op_split, &(SplitAttrs){.sizes = SHAPE(part), .dim = 1}, &gates, 1)
      ->results.items;
}

static Value *recurrent_product(const Recurrence *r) {
  return ir_linear(r->b, r->hidden, r->weight, r->bias);
}

static void rnn_step(Recurrence *r, Value *driven) {
  r->hidden = ir_unary(r->b, SCALAR_TANH, ir_add(r->b, driven, recurrent_product(r)));
}

static void gru_step(Recurrence *r, Value *driven) {
  enum { RESET, UPDATE, CANDIDATE };
  Builder *b = r->b;
  Value *const *from_input = split_gates(b, driven, 3);
  Value *const *from_state = split_gates(b, recurrent_product(r), r->candidate_weight ? 2 : 3);
  Value *reset = sigmoid(b, ir_add(b, from_input[RESET], from_state[RESET]));
  Value *update = sigmoid(b, ir_add(b, from_input[UPDATE], from_state[UPDATE]));
  Value *recalled = r->candidate_weight ? ir_linear(b, ir_mul(b, reset, r->hidden),
                                                    r->candidate_weight, r->candidate_bias)
                                        : ir_mul(b, reset, from_state[CANDIDATE]);
  Value *candidate = ir_unary(b, SCALAR_TANH, ir_add(b, from_input[CANDIDATE], recalled));
  r->hidden = ir_add(b, candidate, ir_mul(b, update, ir_sub(b, r->hidden, candidate)));
}

static void lstm_step(Recurrence *r, Value *driven) {
  enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE };
  Builder *b = r->b;
  Value *const *gates = split_gates(b, ir_add(b, driven, recurrent_product(r)), 4);
  Value *kept = ir_mul(b, sigmoid(b, gates[FORGET_GATE]), r->cell);
  Value *candidate = ir_unary(b, SCALAR_TANH, gates[CANDIDATE]);
  r->cell = ir_add(b, kept, ir_mul(b, sigmoid(b, gates[INPUT_GATE]), candidate));
  Value *shown = ir_unary(b, SCALAR_TANH, r->cell);
  r->hidden = ir_mul(b, sigmoid(b, gates[OUTPUT_GATE]), shown);
}

static const Cell *cell_of(const Node *node) {
  // A sum and a tanh.
  static const Cell rnn = {.gates = 1, .flops = 2, .step = rnn_step};
  // Three sums, two sigmoids, a tanh, the reset's product, and three to blend.
  static const Cell gru = {.gates = 3, .flops = 8 + 2 * SIGMOID_FLOPS, .step = gru_step};
  // Four sums, three sigmoids, two tanhs, three products, and the cell's sum.
  static const Cell lstm = {.gates = 4, .flops = 10 + 3 * SIGMOID_FLOPS, .step = lstm_step};
  if (node->op == &op_rnn) {
    return &rnn;
  }
  return node->op == &op_gru ? &gru : &lstm;
}

static bool check_operand(Builder *b, const Node *node, int index, Shape expected) {
  if (index >= node->input_count || !node->inputs[index]) {
    return true;
  }
  Shape shape = node_input_shape(node, index);
  return same_extents(shape, expected) ||
         ir_fail(b, "%s on %s needs a %s of %s, but got %s", node->op->name,
                 shape_text(b->arena, node_input_shape(node, INPUT)), node->op->params[index].name,
                 shape_text(b->arena, expected), shape_text(b->arena, shape));
}

static bool recurrent_infer(Builder *b, Node *node) {
  Shape x = node_input_shape(node, INPUT);
  Shape weight = node_input_shape(node, WEIGHT_HH);
  if (((const RecurrentAttrs *)node->attrs)->reset_before_linear && node->op != &op_gru) {
    return ir_fail(b, "reset_before_linear is for a gru, not for %s", node->op->name);
  }
  if (x.rank != 3 || x.dims[1].value == 0) {
    return ir_fail(b,
                   "%s needs an input of [batch, steps, features] with at least one step, but "
                   "got %s",
                   node->op->name, shape_text(b->arena, x));
  }
  if (weight.rank != 2 || weight.dims[1].value == 0) {
    return ir_fail(b, "%s needs a hidden size of at least 1, but its weight_hh is %s",
                   node->op->name, shape_text(b->arena, weight));
  }
  Size hidden = weight.dims[1];
  Size gates = size_times(b->calc, cell_of(node)->gates, hidden);
  Shape state = SHAPE(x.dims[0], hidden);
  DType dtype;
  if (!ir_require_float(b, node, INPUT) ||
      !infer_product_dtype(b, node, node->input_count, &dtype) ||
      !check_operand(b, node, WEIGHT_IH, SHAPE(gates, x.dims[2])) ||
      !check_operand(b, node, WEIGHT_HH, SHAPE(gates, hidden)) ||
      !check_operand(b, node, BIAS_IH, SHAPE(gates)) ||
      !check_operand(b, node, BIAS_HH, SHAPE(gates)) || !check_operand(b, node, HIDDEN, state) ||
      !check_operand(b, node, CELL, state) ||
      !ir_add_result(b, node, dtype, SHAPE(x.dims[0], x.dims[1], hidden))) {
    return false;
  }
  if (!((const RecurrentAttrs *)node->attrs)->returns_state) {
    return true;
  }
  return ir_add_result(b, node, dtype, state) &&
         (node->op != &op_lstm || ir_add_result(b, node, dtype, state));
}

static Cost recurrent_cost(Calc *calc, const Node *node) {
  const Cell *cell = cell_of(node);
  Size states = shape_elements(calc, node_shape(node));
  Size gates = size_times(calc, cell->gates, states);
  Size terms = size_add(calc, node_input_shape(node, INPUT).dims[2], node_shape(node).dims[2]);
  Size macs = size_mul(calc, gates, terms);
  int biases = (node->inputs[BIAS_IH] != NULL) + (node->inputs[BIAS_HH] != NULL);
  Size others = size_times(calc, biases * cell->gates + cell->flops, states);
  return (Cost){.macs = macs,
                .flops = size_add(calc, size_times(calc, 2, macs), others),
                .activations = size_times(calc, 2, gates)};
}

static Value *first_state(Builder *b, const Node *node, int index) {
  Type y = node_result(node)->type;
  return node->inputs[index] ? ir_cast(b, node->inputs[index], y.dtype)
                             : ir_full(b, y.dtype, shape_without(b->arena, y.shape, 1), 0);
}

// Leaves the rows of the reset and update gates in `rows`, and gives those of the candidate.
static Value *detach_candidate(Builder *b, Value **rows, Size hidden) {
  if (!*rows) {
    return NULL;
  }
  Size gates = size_times(b->calc, 2, hidden);
  Value *candidate = ir_narrow(b, *rows, 0, gates, hidden);
  *rows = ir_narrow(b, *rows, 0, size_of(0), gates);
  return candidate;
}

static Recurrence start_recurrence(Builder *b, const Node *node) {
  Recurrence r = {.b = b, .weight = node->inputs[WEIGHT_HH], .bias = node->inputs[BIAS_HH]};
  r.hidden = first_state(b, node, HIDDEN);
  r.cell = node->op == &op_lstm ? first_state(b, node, CELL) : NULL;
  if (node->op == &op_gru && ((const RecurrentAttrs *)node->attrs)->reset_before_linear) {
    r.candidate_weight = detach_candidate(b, &r.weight, node_shape(node).dims[2]);
    r.candidate_bias = detach_candidate(b, &r.bias, node_shape(node).dims[2]);
  }
  return r;
}

static void recurrent_decompose(Builder *b, const Node *node, Value **results) {
  Size steps = node_shape(node).dims[1];
  if (size_is_symbolic(steps)) {
    ir_fail(b, "%s's gradient is built step by step, so its %s steps cannot stay symbolic",
            node->op->name, size_text(b->arena, steps));
    return;
  }
  Value *products =
      ir_linear(b, node->inputs[INPUT], node->inputs[WEIGHT_IH], node->inputs[BIAS_IH]);
  Recurrence r = start_recurrence(b, node);
  Value **states[] = {&r.hidden, &r.cell};
  Carried carried[COUNT_OF(states)];
  int count = r.cell ? 2 : 1;

  Value *loop =
      ir_loop(b, (LoopAttrs){(int64_t)steps.value, ((const RecurrentAttrs *)node->attrs)->reverse});
  for (int i = 0; i < count; i++) {
    carried[i].state = *states[i] = ir_loop_state(b, loop, *states[i]);
  }
  cell_of(node)->step(&r, ir_loop_slice(b, loop, products, 1));
  for (int i = 0; i < count; i++) {
    carried[i].next = *states[i];
  }
  Value *end = ir_loop_end(b, loop, carried, count);

  results[0] = ir_loop_stack(b, end, r.hidden, 1);
  for (int i = 0; i < count && i + 1 < node->results.count; i++) {
    results[i + 1] = ir_loop_last(b, end, carried[i].state);
  }
}

#define RECURRENT(...)                                                                             \
  .exposure = EXPOSE_LAYER,                                                                        \
  .params =                                                                                        \
      PARAMS(OPERAND(x), OPERAND(weight_ih), OPERAND(weight_hh), OPTIONAL_OPERAND(bias_ih),        \
             OPTIONAL_OPERAND(bias_hh), __VA_ARGS__,                                               \
             ATTRIBUTE(RecurrentAttrs, reverse, PARAM_BOOL, .fallback = "false"),                  \
             ATTRIBUTE(RecurrentAttrs, returns_state, PARAM_BOOL, .fallback = "false"),            \
             ATTRIBUTE(RecurrentAttrs, reset_before_linear, PARAM_BOOL, .fallback = "false")),     \
  .attrs_size = sizeof(RecurrentAttrs), .infer = recurrent_infer, .cost = recurrent_cost,          \
  .decompose = recurrent_decompose

const OpDef op_rnn = {
    .name = "rnn",
    .summary = "An Elman layer with tanh, on `[batch, steps, features]`.",
    RECURRENT(OPTIONAL_OPERAND(hidden)),
};

const OpDef op_gru = {
    .name = "gru",
    .summary = "A layer of gated recurrent units, on `[batch, steps, features]`.",
    RECURRENT(OPTIONAL_OPERAND(hidden)),
};

const OpDef op_lstm = {
    .name = "lstm",
    .summary = "A long short-term memory layer, on `[batch, steps, features]`.",
    RECURRENT(OPTIONAL_OPERAND(hidden), OPTIONAL_OPERAND(cell)),
};

const OpFamily recurrent_family = {
    .title = "Recurrent layers",
    .ops = OPS(&op_rnn, &op_gru, &op_lstm),
};
