// Every set of Winograd's matrices that the planner may ask for, against the definition of a
// convolution: output i takes pixel j times tap k exactly when j = i · stride + k.
#include "plan/cpu/contraction/algorithms.h"
#include "tests/harness.h"

#include <math.h>

static void check_matrices(int outputs, int taps, int stride) {
  Minimal m = minimal_filtering(outputs, taps, stride);
  int pixels = (outputs - 1) * stride + taps;
  assert_int_equal(m.input.rows, pixels);
  for (int i = 0; i < outputs; i++) {
    for (int j = 0; j < pixels; j++) {
      for (int k = 0; k < taps; k++) {
        double factor = 0;
        for (int point = 0; point < m.input.rows; point++) {
          factor += (double)m.output.at[i][point] * m.input.at[point][j] * m.filter.at[point][k];
        }
        if (fabs(factor - (j == i * stride + k)) > 1e-5) {
          fail_msg("F(%d, %d) at stride %d gives %g", outputs, taps, stride, factor);
        }
      }
    }
  }
}

static void matrices_convolve(void **state) {
  (void)state;
  for (int taps = 1; taps <= MAX_POINTS; taps++) {
    for (int stride = 1; stride <= taps; stride++) {
      for (int outputs = 1; outputs <= most_filtered_outputs(taps, stride); outputs++) {
        check_matrices(outputs, taps, stride);
      }
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(matrices_convolve)};
  return cmocka_run_group_tests_name("filtering", tests, NULL, NULL);
}
