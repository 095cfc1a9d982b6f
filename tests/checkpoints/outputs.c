#include "tests/checkpoints/outputs.h"

#include "formats/tensor_file.h"
#include "tests/harness.h"

#include <math.h>

Bytes data_file(const char *name) {
  Bytes bytes;
  assert_true(
      file_map(test_arena(), test_diags(), string_format(test_arena(), DATA "%s", name), &bytes));
  return bytes;
}

void check_logits(const char *arguments, const char *name) {
  const char *path = test_path("logits.npy");
  run_netc_ok(NULL, "--run %s -D seq=6 --input input_ids=" DATA "ids.npy --output %s", arguments,
              path);
  Tensor got, expected;
  assert_true(npy_read(test_arena(), path, &got, test_diags(), test_limits()));
  assert_true(npy_read(test_arena(), string_format(test_arena(), DATA "%s.npy", name), &expected,
                       test_diags(), test_limits()));
  assert_string_equal(type_text(test_arena(), got.type), type_text(test_arena(), expected.type));
  int64_t count = shape_element_count(expected.type.shape);
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    largest = fmax(largest, fabs(element_as_real(DTYPE_F32, expected.data, i)));
  }
  for (int64_t i = 0; i < count; i++) {
    double error =
        element_as_real(DTYPE_F32, got.data, i) - element_as_real(DTYPE_F32, expected.data, i);
    assert_true(fabs(error) <= 1e-5 * largest);
  }
}

void check_refused(const char *arguments, const char *text) {
  Outcome outcome = run_netc(NULL, "%s", arguments);
  assert_contains(outcome.messages, text);
  assert_int_equal(outcome.status, 1);
}

const char *total_of(const char *arguments, const char *figure) {
  return report_text(report_at(run_netc_ok(NULL, "%s", arguments).report, "total"), figure);
}
