#include "tests/plan/plain_rig.h"

#include "ir/sources.h"
#include "tests/harness.h"
#include "tests/running.h"

#include <math.h>

PlainRig plain_rig_new(void) {
  return (PlainRig){.builder =
                        builder_new(graph_new(test_arena(), "rig"), test_diags(), test_limits())};
}

Value *plain_rig_input(PlainRig *rig, DType dtype, Ints dims, const double *values) {
  list_push(test_arena(), &rig->input_values, values);
  return ir_input(&rig->builder, "x", type_of(dtype, shape_from_ints(test_arena(), dims)));
}

static void check_elements(Type type, const void *data, const double *expected) {
  for (int64_t i = 0; i < shape_element_count(type.shape); i++) {
    double actual = element_as_real(dtype_widened(type.dtype), data, i);
    double slack =
        dtype_is_float(type.dtype) && isfinite(expected[i]) ? 1e-6 * fabs(expected[i]) : 0;
    if (!(actual == expected[i] || fabs(actual - expected[i]) <= slack ||
          (isnan(actual) && isnan(expected[i])))) {
      fail_msg("element %d is %.17g, not %.17g", (int)i, actual, expected[i]);
    }
  }
}

void plain_rig_expect(PlainRig *rig, Value *value, const double *expected, int64_t flops) {
  Arena *arena = arena_child(test_arena());
  Diags *diags = rig->builder.diags;
  const Graph *graph = rig->builder.graph;
  ir_output(&rig->builder, "y", value);
  assert_string_equal(test_messages(diags), "");
  Executor *executor = reference_executor(arena, graph, graph, 2);
  for (int i = 0; i < graph->inputs.count; i++) {
    Type type = graph->inputs.items[i]->type;
    elements_convert(DTYPE_F64, rig->input_values.items[i], dtype_widened(type.dtype),
                     executor_input(executor, i), shape_element_count(type.shape));
  }
  assert_int_equal(run_counted(executor, 0, PHASE_COUNT), flops);
  check_elements(value->type, executor_output(executor, 0), expected);
  arena_free(arena);
}
