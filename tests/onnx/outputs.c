#include "tests/onnx/outputs.h"

#include "formats/tensor_file.h"
#include "tests/harness.h"

#include <math.h>

Reals run_for_outputs(const char *arguments) {
  return run_for_outputs_with(arguments, "");
}

Reals run_for_outputs_with(const char *arguments, const char *options) {
  Arena *arena = test_arena();
  int count = report_at(run_netc_ok(NULL, "--cost %s", arguments).report, "outputs")->count;
  StringList paths = {0};
  for (int i = 0; i < count; i++) {
    list_push(arena, &paths, test_path(string_format(arena, "output%d.npy", i)));
  }
  run_netc_ok(NULL, "--run %s %s --threads 1 --output %s", arguments, options,
              string_join(arena, paths.items, count, " --output "));
  LIST(double) values = {0};
  for (int i = 0; i < count; i++) {
    Tensor tensor;
    assert_true(npy_read(arena, paths.items[i], &tensor, test_diags(), test_limits()));
    for (int64_t k = 0; k < shape_element_count(tensor.type.shape); k++) {
      list_push(arena, &values, element_as_real(tensor.type.dtype, tensor.data, k));
    }
  }
  return (Reals){values.count, values.items};
}

void assert_same_outputs(Reals got, Reals expected) {
  assert_int_equal(got.count, expected.count);
  double largest = 0;
  for (int i = 0; i < expected.count; i++) {
    largest = fmax(largest, fabs(expected.items[i]));
  }
  assert_true(largest > 0);
  for (int i = 0; i < expected.count; i++) {
    if (!(fabs(got.items[i] - expected.items[i]) <= 1e-5 * largest)) {
      fail_msg("element %d is %g, not %g", i, got.items[i], expected.items[i]);
    }
  }
}
