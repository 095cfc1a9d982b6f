// Runs each line of values.txt as reference loops. Its output and gradients must give PyTorch's
// fingerprints, and the FLOPs that it executes must be those counted.
#include "ir/sources.h"
#include "passes/transform/gradients/backward.h"
#include "tests/harness.h"
#include "tests/running.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char defs[] =
    "def dense(x) {\n"
    "  return x |> linear(5, bias=false) as up |> silu() |> linear(3, bias=false) as down\n"
    "}\n"
    "def varied(x) {\n"
    "  x = linear(x @ weight([4, 2]) as mix, 4) as up\n"
    "  y = conv1d(unsqueeze(x, 0), 2, 3, padding=1, bias=false) as conv |> softmax(1)\n"
    "  return topk(concat([flatten(y), x[:, ::-1], ones([1, 1])], 1), 3)[0] * sum(x)\n"
    "}\n";

typedef struct {
  const char *name; // The expression.
  const char *inputs;
  double output, gradients;
} Case;

static double wave(const char *name, int64_t index, double frequency) {
  int phase = 0;
  for (const char *at = name; *at; at++) {
    phase += *at;
  }
  return sin((double)index * frequency + phase);
}

static void fill(float *values, const char *name, const Value *value) {
  assert_non_null(values);
  for (int64_t i = 0; i < shape_element_count(value->type.shape); i++) {
    values[i] = (float)wave(name, i, 1.7);
  }
}

static const char *source_of(Arena *arena, const Case *row) {
  Text text = text_new(arena);
  text_printf(&text, "%snet m(", defs);
  for (const char *at = row->inputs; *at; at++) {
    text_add(&text, *at == '[' ? ": f32" : "");
    text_add_char(&text, (char)(*at == ';' ? ',' : *at));
  }
  text_printf(
      &text,
      ") {\n  y = flatten(%s, 0)\n  return sum(y * cos(sin(arange(y.shape[0]) * 0.37)))\n}\n",
      row->name);
  return text.bytes;
}

static Executor *start(Arena *arena, const Graph *model, const Graph *step, Diags *diags) {
  Executor *executor = reference_executor(arena, model, step, 1);
  for (int i = 0; i < model->inputs.count; i++) {
    const Value *input = model->inputs.items[i];
    fill(executor_input(executor, i), input->node->name, input);
  }
  for (int i = 0; i < model->weights.count; i++) {
    const Value *weight = model->weights.items[i];
    fill((float *)executor_weight(executor, weight, diags).data, value_weight(weight)->name,
         weight);
  }
  return executor;
}

static Wide counted_flops(Arena *arena, const Graph *graph, Phase phase) {
  Calc calc = {.arena = arena};
  Wide flops = 0;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.items[i];
    flops += node->phase == phase ? node_cost(&calc, node).flops.value : 0;
  }
  return flops;
}

static double gradients_fingerprint(const Backward *backward, const Executor *executor) {
  double sum = 0;
  for (int i = 0; i < backward->learners.count; i++) {
    const Value *learner = backward->learners.items[i];
    const char *name = value_weight(learner) ? value_weight(learner)->name : learner->node->name;
    const float *gradient = executor_output(executor, 1 + i);
    for (int64_t at = 0; at < shape_element_count(learner->type.shape); at++) {
      sum += gradient[at] * wave(name, at, 0.53);
    }
  }
  return sum;
}

static void assert_near(const char *what, double actual, double expected) {
  if (!(fabs(actual - expected) <= 1e-4 * (1 + fabs(expected)))) {
    fail_msg("the fingerprint of the %s is %.5f, not %.5f", what, actual, expected);
  }
}

static void agrees_with_pytorch(void **state) {
  const Case *row = *state;
  Arena *arena = arena_child(test_arena());
  Diags *diags = test_diags();
  const Graph *model = test_graph(source_of(arena, row), true);
  BackwardRequest request = {0};
  for (int i = 0; i < model->inputs.count; i++) {
    list_push(arena, &request.gradient_inputs, model->inputs.items[i]->node->name);
  }
  const Backward *backward = backward_build(arena, model, &request, diags, test_limits());
  assert_non_null(backward);
  Executor *executor = start(arena, model, backward->graph, diags);

  assert_int_equal(run_counted(executor, PHASE_FORWARD, PHASE_LOSS),
                   counted_flops(arena, model, PHASE_FORWARD));
  assert_int_equal(run_counted(executor, PHASE_BACKWARD, PHASE_UPDATE),
                   counted_flops(arena, backward->graph, PHASE_BACKWARD));
  assert_near("output", *(const float *)executor_output(executor, 0), row->output);
  assert_near("gradients", gradients_fingerprint(backward, executor), row->gradients);
  arena_free(arena);
}

static char *next_field(char **rest) {
  char *field = *rest;
  char *bar = strstr(field, " | ");
  if (bar) {
    *bar = '\0';
    *rest = bar + strlen(" | ");
  }
  return field;
}

int main(void) {
  LIST(Case) cases = {0};
  char *rest = string_format(test_arena(), "%s", test_read("tests/layers/values.txt"));
  for (char *line = strsep(&rest, "\n"); rest; line = strsep(&rest, "\n")) {
    if (*line != '#') {
      Case row = {.inputs = next_field(&line)};
      row.name = next_field(&line);
      next_field(&line);
      row.output = strtod(next_field(&line), NULL);
      row.gradients = strtod(line, NULL);
      list_push(test_arena(), &cases, row);
    }
  }
  return run_row_tests("values", agrees_with_pytorch, cases.items, cases.count, sizeof(Case));
}
