// A loop computes what its body computes when it is written out once for each position, and so does
// its gradient, whatever the body is.
#include "tests/harness.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/loops.h"
#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "ir/sources.h"
#include "verify/agreement.h"

#include <math.h>

// The body's inputs whose names start with x are slices along axis 1, those with s are states, and
// the others are the same in every trip. It returns a value to stack, and then each next state.
typedef struct {
  const char *name, *inputs, *body;
} Case;

enum { MOST_INPUTS = 8 };

#define ROWS "x: f32[3, 10], s: f32[3, 10]"

static const Case cases[] = {
    {"a running sum", ROWS, "n = s + x; return a=n, b=n"},
    {"no state", "x: f32[3, 10], w: f32[10, 4]", "return tanh(x @ w)"},
    {"no slice", "s: f32[3, 10], w: f32[10, 10]", "return s * 2, tanh(s @ w)"},
    {"states trade places", ROWS ", s2: f32[3, 10]", "return a=s * x, b=s2, c=s"},
    {"a state is left alone", ROWS, "return a=s * x, b=s"},
    {"a slice is stacked, and is the next state", ROWS, "return a=x, b=x"},
    {"a state is stacked", ROWS, "return a=s, b=sin(s + x)"},
    {"what never changes is stacked, and is the next state", ROWS ", s2: f32[3, 10], w: f32[3, 10]",
     "e = exp(w); return a=e, b=e, c=s * x + s2"},
    {"two states get one value", ROWS ", s2: f32[3, 10]", "n = s * x - s2; return a=-n, b=n, c=n"},
    {"a state is transposed", "x: f32[5, 5], s: f32[5, 5]",
     "n = tanh(s + x); return a=n[1:3], b=transpose(n, 0, 1)"},
    {"a state is turned as it is", "x: f32[5, 5], s: f32[5, 5]",
     "return a=s + x, b=transpose(s, 0, 1)"},
    {"a window slides", "x: f32[2, 1], s: f32[2, 4], w: f32[5]",
     "j = concat([s, x], 1); return a=sum(j * w, 1), b=j[:, 1:]"},
    {"a state is joined from parts", "x: f32[2, 3], s: f32[2, 7], w: f32[2, 1]",
     "return a=s[:, :2] * 3, b=concat([tanh(s[:, 3:6]), x * 2, exp(w)], 1)"},
    {"scalars", "x: f32[1], s: f32[]", "n = s * 0.5 + sum(x); return a=n, b=n"},
    {"a counter", ROWS ", s2: i64[1]", "return a=where(s2 % 2 == 0, x, s), b=s + x, c=s2 + 1"},
    {"a mask of the counter", "x: f32[3, 10], s: i64[3, 1]",
     "return a=where(arange(10) > s, x, 0), b=s + 1"},
    {"a norm and a softmax", ROWS ", w: f32[10]",
     "n = softmax(s + x) * w; return a=n / sqrt(mean(n ** 2, 1, true) + 1), b=n"},
    {"a weight is prepared inside", ROWS ", w: f32[10, 10]",
     "n = tanh(s @ softmax(w) + x @ w); return a=n, b=n"},
    {"a chain of products", "x: f32[40, 32], s: f32[40, 32], w: f32[32, 64], v: f32[64, 32]",
     "n = tanh(tanh((s + x) @ w / 6) @ v / 8); return a=n, b=n"},
    {"a convolution", "x: f32[2, 8, 6, 6], s: f32[2, 8, 6, 6], w: f32[8, 8, 3, 3]",
     "n = tanh(conv2d(s, 8, 3, padding=1, bias=false, weight=w / 8) + x); return a=n, b=n"},
    {"attention", "x: f32[1, 2, 20, 16], s: f32[1, 2, 20, 16]",
     "n = attention(x, s, s, causal=true); return a=n, b=n + x"},
    {"a lookup", "x: f32[3, 10], s: f32[3, 1], w: f32[10, 1]",
     "n = index_select(w, 0, argmax(x, 1)) + s; return a=n, b=n"},
    {"a selective state space",
     "x: f32[2, 3, 4, 1], x_b: f32[2, 1, 1, 5], x_c: f32[2, 1, 5, 1], x_dt: f32[2, 3, 1, 1], "
     "s: f32[2, 3, 4, 5], a: f32[3, 1, 1]",
     "dt = sigmoid(x_dt); n = s * exp(-dt * exp(a)) + dt * x * x_b; return a=n @ x_c, b=n"},
    {"a gated delta rule",
     "x_q: f32[2, 3, 1, 8], x_k: f32[2, 3, 1, 8], x_v: f32[2, 3, 1, 9], x_g: f32[2, 3, 1, 1], "
     "s: f32[2, 3, 8, 9]",
     "k = x_k / 3; d = s * sigmoid(x_g); n = d + transpose(k, 2, 3) @ (x_v - k @ d)\n"
     "return a=x_q @ n, b=n"},
};

// The attributes of one op that runs the body over all positions. Its operands go with the body's
// inputs. It gives the stack of the first result, the total of that, and each last state.
typedef struct {
  const Graph *body;
  LoopAttrs loop;
} Scan;

static char kind_of(const Value *input) {
  return input->node->name[0];
}

static Shape with_trips(const Scan *scan, Shape shape, int axis) {
  return shape_insert(test_arena(), shape, axis, size_of(scan->loop.trips));
}

static bool scan_infer(Builder *b, Node *node) {
  const Scan *scan = node->attrs;
  Type y = scan->body->outputs.items[0].value->type;
  ir_add_result(b, node, y.dtype, with_trips(scan, y.shape, 0));
  for (int i = 0; i < scan->body->outputs.count; i++) {
    Type type = scan->body->outputs.items[i].value->type;
    ir_add_result(b, node, type.dtype, type.shape);
  }
  return !b->failed;
}

// Gives the first result. Each state among `inputs` is paired with its next value in `carried`.
static Value *add_body(Builder *b, const Graph *body, Value *const *inputs, Carried *carried) {
  Value **values = NEW_ARRAY(test_arena(), Value *, body->value_count);
  for (int i = 0; i < body->inputs.count; i++) {
    values[body->inputs.items[i]->id] = inputs[i];
  }
  for (int id = 0; id < body->nodes.count; id++) {
    const Node *node = body->nodes.items[id];
    Value **operands = NEW_ARRAY(test_arena(), Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
      operands[i] = node->inputs[i] ? values[node->inputs[i]->id] : NULL;
    }
    if (node->op != &op_input) {
      values[node_result(node)->id] = node_result(ir_clone(b, node, operands));
    }
  }
  for (int i = 0, state = 0; i < body->inputs.count; i++) {
    if (kind_of(body->inputs.items[i]) == 's') {
      carried[state] = (Carried){inputs[i], values[body->outputs.items[state + 1].value->id]};
      state++;
    }
  }
  return values[body->outputs.items[0].value->id];
}

static void scan_as_loop(Builder *b, const Node *node, Value **results) {
  const Scan *scan = node->attrs;
  Value *loop = ir_loop(b, scan->loop), *inputs[MOST_INPUTS];
  for (int i = 0; i < node->input_count; i++) {
    char kind = kind_of(scan->body->inputs.items[i]);
    inputs[i] = kind == 'x'   ? ir_loop_slice(b, loop, node->inputs[i], 1)
                : kind == 's' ? ir_loop_state(b, loop, node->inputs[i])
                              : node->inputs[i];
  }
  Carried carried[MOST_INPUTS] = {0};
  Value *y = add_body(b, scan->body, inputs, carried);
  Value *end = ir_loop_end(b, loop, carried, node->results.count - 2);
  results[0] = ir_loop_stack(b, end, y, 0);
  results[1] = ir_loop_total(b, end, y);
  for (int i = 2; i < node->results.count; i++) {
    results[i] = ir_loop_last(b, end, carried[i - 2].state);
  }
}

static Value *slice_at(Builder *b, Value *x, int position) {
  Walk walk = walk_whole(x->type.shape);
  walk.start[1] = size_of(position);
  walk.axes[1].length = size_of(1);
  return ir_reshape(b, ir_walk(b, x, &walk), shape_without(b->arena, x->type.shape, 1));
}

static void scan_written_out(Builder *b, const Node *node, Value **results) {
  const Scan *scan = node->attrs;
  int trips = (int)scan->loop.trips;
  Value **parts = NEW_ARRAY(test_arena(), Value *, trips), *inputs[MOST_INPUTS];
  Carried carried[MOST_INPUTS] = {0};
  for (int trip = 0; trip < trips; trip++) {
    int position = scan->loop.reverse ? trips - 1 - trip : trip;
    for (int i = 0, state = 0; i < node->input_count; i++) {
      char kind = kind_of(scan->body->inputs.items[i]);
      inputs[i] = kind == 'x'               ? slice_at(b, node->inputs[i], position)
                  : kind == 's' && trip > 0 ? carried[state++].next
                                            : node->inputs[i];
    }
    Value *y = add_body(b, scan->body, inputs, carried);
    parts[position] = ir_reshape(b, y, shape_insert(b->arena, y->type.shape, 0, size_of(1)));
    results[1] = trip > 0 ? ir_add(b, results[1], y) : y;
  }
  results[0] = ir_concat(b, parts, trips, 0);
  for (int i = 2; i < node->results.count; i++) {
    results[i] = carried[i - 2].next;
  }
}

#define SCAN_OP .name = "scan", .attrs_size = sizeof(Scan), .infer = scan_infer
static const OpDef op_looped = {SCAN_OP, .decompose = scan_as_loop};
static const OpDef op_written_out = {SCAN_OP, .decompose = scan_written_out};

static Graph *model_of(Arena *arena, const OpDef *op, const Scan *scan) {
  Builder b = builder_new(graph_new(arena, "model"), test_diags(), test_limits());
  b.graph->training = scan->body->training;
  b.name = "scan";
  for (int i = 0; i < scan->body->inputs.count; i++) {
    const Value *input = scan->body->inputs.items[i];
    Type type = input->type;
    type.shape = kind_of(input) == 'x' ? with_trips(scan, type.shape, 1) : type.shape;
    ir_input(&b, input->node->name, type);
  }
  const Node *node = ir_node(&b, op, scan, b.graph->inputs.items, b.graph->inputs.count);
  // An output's gradient is ones, which would hide a mix-up of positions, so each is squared.
  for (int i = 0; i < node->results.count; i++) {
    Value *result = node->results.items[i];
    ir_output(&b, string_format(arena, "out%d", i), ir_mul(&b, result, result));
  }
  assert_string_equal(test_messages(b.diags), "");
  return b.graph;
}

static Program program_of(Arena *arena, const OpDef *op, const Scan *scan) {
  Diags *diags = test_diags();
  const Graph *model = model_of(arena, op, scan);
  Program program = {arena, diags, test_limits(), .model = model, .seed = 1};
  if (model->training) {
    program.backward = backward_build(arena, model, &(BackwardRequest){0}, diags, test_limits());
  }
  program.graph = program.backward ? program.backward->graph : model;
  program.input_paths = NEW_ARRAY(arena, const char *, model->inputs.count);
  program.weights = weights_open(arena, program.graph, NULL, 1, diags, test_limits());
  assert_string_equal(test_messages(diags), "");
  return program;
}

static void assert_close(const char *name, Tensor expected, Tensor actual) {
  assert_true(shape_equal(expected.type.shape, actual.type.shape));
  int64_t count = shape_element_count(expected.type.shape);
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    largest = fmax(largest, fabs(element_as_real(expected.type.dtype, expected.data, i)));
  }
  for (int64_t i = 0; i < count; i++) {
    double wanted = element_as_real(expected.type.dtype, expected.data, i),
           found = element_as_real(actual.type.dtype, actual.data, i);
    if (!(fabs(found - wanted) <= 5e-5 * largest)) {
      fail_msg("element %lld of %s is %g, and not %g", (long long)i, name, found, wanted);
    }
  }
}

static void assert_validates(const Program *program, const Device *device, const Instance *tuned) {
  Instance reference;
  Agreement agreement = {0};
  const Evidence *evidence = evidence_gather(program, tuned);
  assert_true(evidence &&
              program_start(program, device, &target_stepwise, EXECUTE_FAST, &reference) &&
              agreement_with_reference(evidence, &reference, NULL, &agreement));
  if (agreement.overall.finding != AGREES) {
    fail_msg("a group %s", verdict_text(program->arena, agreement.overall));
  }
}

static void check(const Case *row, LoopAttrs attrs, bool backward) {
  Arena *arena = arena_child(test_arena());
  Cpu cpu = cpu_host();
  cpu.threads = 2;
  Device *device = host_open(arena, &cpu, test_diags());
  assert_non_null(device);
  device->guarded = true;
  const char *source = string_format(arena, "net body(%s) {\n%s\n}\n", row->inputs, row->body);
  Scan scan = {test_graph(source, backward), attrs};
  Program written = program_of(arena, &op_written_out, &scan),
          looped = program_of(arena, &op_looped, &scan);
  Instance expected, actual;
  assert_true(program_start(&written, device, &target_reference, EXECUTE_FAST, &expected) &&
              program_start(&looped, device, &target_cpu, EXECUTE_FAST, &actual));
  assert_validates(&looped, device, &actual);
  // This second run of the loop also shows whether the first left anything behind.
  assert_true(executor_run(expected.executor, written.diags) &&
              executor_run(actual.executor, looped.diags));
  assert_int_equal(looped.graph->outputs.count, written.graph->outputs.count);
  for (int i = 0; i < written.graph->outputs.count; i++) {
    assert_close(written.graph->outputs.items[i].name, instance_outputs(&expected)[i],
                 instance_outputs(&actual)[i]);
  }
  arena_free(arena);
}

// A state that is not stacked takes turns between two slots, so both odd and even counts matter.
static void a_loop_is_its_trips(void **state) {
  check(*state, (LoopAttrs){.trips = 4}, false);
  check(*state, (LoopAttrs){.trips = 3, .reverse = true}, false);
}

static void so_is_its_gradient(void **state) {
  const Case *row = *state;
  bool odd = (row - cases) % 2;
  check(row, (LoopAttrs){.trips = 4, .reverse = odd}, true);
  check(row, (LoopAttrs){.trips = 1, .reverse = !odd}, true);
}

int main(void) {
  return run_rows(a_loop_is_its_trips, cases) + run_rows(so_is_its_gradient, cases);
}
