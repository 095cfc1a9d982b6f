#include "tests/ops/evaluate.h"

#include "ir/sources.h"
#include "tests/running.h"

Evaluation evaluation_new(const Graph *graph) {
  Arena *arena = arena_child(test_arena());
  Executor *executor = reference_executor(arena, graph, graph, 1);
  const Plan *plan = executor_plan(executor);
  for (int i = 0; i < graph->inputs.count; i++) {
    input_fill_random(plan->graph, i, 1, plan->inputs.items[i].dtype, executor_input(executor, i));
  }
  return (Evaluation){arena, graph, executor};
}

void evaluation_free(Evaluation evaluation) {
  arena_free(evaluation.arena);
}

void evaluation_run(Evaluation evaluation) {
  Calc calc = {.arena = arena_child(evaluation.arena)};
  Wide counted = 0;
  for (int i = 0; i < evaluation.graph->nodes.count; i++) {
    counted += node_cost(&calc, evaluation.graph->nodes.items[i]).flops.value;
  }
  arena_free(calc.arena);
  assert_int_equal(run_counted(evaluation.executor, 0, PHASE_COUNT), (int64_t)counted);
}

void *evaluation_source(Evaluation evaluation, const Value *source) {
  if (value_weight(source)) {
    return (void *)executor_weight(evaluation.executor, source, test_diags()).data;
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
  DType dtype = dtype_widened(evaluation.graph->outputs.items[output].value->type.dtype);
  return element_as_real(dtype, executor_output(evaluation.executor, output), element);
}
