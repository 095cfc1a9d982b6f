#include "tests/ops/evaluate.h"

#include "ir/sources.h"

static void require(bool ok, const Diags *diags) {
  if (!ok) {
    fail_msg("%s", test_messages(diags));
  }
}

Evaluation evaluation_new(const Graph *graph) {
  Arena *arena = arena_child(test_arena());
  Diags *diags = test_diags();
  Target target = target_host();
  target.threads = 1;
  Machine *machine = machine_open(arena, &target, diags);
  Weights *weights = weights_open(arena, graph, NULL, 1, diags, test_limits());
  Plan *plan = plan_plain(arena, graph, &target, diags, test_limits());
  require(machine && weights && plan, diags);
  Executor *executor =
      executor_new(arena, machine, plan, weights, EXECUTE_COUNTED, diags, test_limits());
  require(executor != NULL, diags);
  executor_take_flops(executor); // Constants are computed ahead, and cost nothing.
  for (int i = 0; i < graph->inputs.count; i++) {
    input_fill_random(plan->graph, i, 1, executor_input(executor, i));
  }
  return (Evaluation){arena, graph, executor};
}

void evaluation_free(Evaluation evaluation) {
  arena_free(evaluation.arena);
}

void evaluation_run(Evaluation evaluation) {
  Diags diags = {.arena = evaluation.arena};
  require(executor_run(evaluation.executor, &diags), &diags);
  Calc calc = {.arena = arena_child(evaluation.arena)};
  Wide counted = 0;
  for (int i = 0; i < evaluation.graph->nodes.count; i++) {
    counted += node_cost(&calc, evaluation.graph->nodes.items[i]).flops.value;
  }
  arena_free(calc.arena);
  assert_int_equal(executor_take_flops(evaluation.executor), (int64_t)counted);
}

void *evaluation_source(Evaluation evaluation, const Value *source) {
  if (value_weight(source)) {
    return executor_weight(evaluation.executor, source, test_diags());
  }
  int input = 0;
  while (!string_equal(evaluation.graph->inputs.items[input]->node->name, source->node->name)) {
    input++;
  }
  return executor_input(evaluation.executor, input);
}

int64_t evaluation_output_count(Evaluation evaluation, int output) {
  return shape_element_count(evaluation.graph->outputs.items[output].value->type.shape);
}

double evaluation_output(Evaluation evaluation, int output, int64_t element) {
  DType dtype = dtype_at_run_time(evaluation.graph->outputs.items[output].value->type.dtype);
  return element_as_real(dtype, executor_output(evaluation.executor, output), element);
}
