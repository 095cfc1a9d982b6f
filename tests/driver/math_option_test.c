// --math reaches every mode that plans code, and their reports name it.
#include "tests/harness.h"

#include <math.h>
#include <netc.h>

static const char SMALL[] = "net n(x: f32[8, 16]) { return linear(x, 4) }";
static const char TWINS[] = "net a(x: f32[8]) { return x + x }\nnet b(x: f32[8]) { return x * 2 }";
// A layer for Winograd's algorithm, and one for Strassen's.
static const char LARGE[] = "net n(x: f32[1, 64, 56, 56], y: f32[512, 1024]) {\n"
                            "  return conv2d(x, 64, 3), linear(y, 1024)\n"
                            "}\n";

typedef struct {
  const char *name, *source, *arguments, *key;
} Case;

static const Case cases[] = {
    {"run", SMALL, "--run", "math"},
    {"time", SMALL, "--time --runs 1", "timing/math"},
    {"validate", SMALL, "--validate --runs 1", "timing/math"},
    {"train", SMALL, "--train --steps 1", "training/math"},
    {"compare", TWINS, "--compare --runs 1", "comparison/math"},
};

static void the_report_names_the_setting(void **state) {
  const Case *row = *state;
  assert_string_equal(report_text(run_netc_ok(row->source, "%s", row->arguments).report, row->key),
                      "standard");
  Outcome fast = run_netc_ok(row->source, "%s --math fast", row->arguments);
  assert_string_equal(report_text(fast.report, row->key), "fast");
  assert_contains(fast.output, "fast math");
}

static void each_setting_adds_an_algorithm(void **state) {
  (void)state;
  const char *exact = run_netc_ok(LARGE, "--emit plan --cpu znver3 --math exact").output;
  assert_lacks(exact, "winograd");
  assert_lacks(exact, "strassen");
  const char *standard = run_netc_ok(LARGE, "--emit plan --cpu znver3").output;
  assert_contains(standard, "winograd");
  assert_lacks(standard, "strassen");
  const char *fast = run_netc_ok(LARGE, "--emit plan --cpu znver3 --math fast").output;
  assert_contains(fast, "winograd");
  assert_contains(fast, "strassen");
  assert_int_equal(run_netc(LARGE, "--run --math quick").status, 2);
}

// Only a call of Strassen's kernel has a price that shows: 1000 seconds.
static void a_calibration_prices_the_plan_of_the_setting(void **state) {
  (void)state;
  const char *path = test_write(
      "c.yaml", "peak: {f32: 100 GFLOP/s}\nbandwidth: 10 GB/s\nmemory: 1 GiB\n"
                "calibration:\n  lanes: 8\n  registers: 16\n  fma: true\n  l1: 32 KiB\n"
                "  l2: 512 KiB\n  l3: 32 MiB\n  prices:\n"
                "    - {threads: 1, peak: 100 GFLOP/s, bandwidth: 10 GB/s, kernels: {strassen: "
                "{call: 1000 s, flop: 0 s, elementwise: 0 s, near_byte: 0 s, far_byte: 0 s}}}\n");
  Outcome standard = run_netc_ok(LARGE, "--device %s", path);
  assert_string_equal(report_text(standard.report, "prediction/math"), "standard");
  assert_true(report_at(standard.report, "prediction/ms")->real < 1e3);
  Outcome fast = run_netc_ok(LARGE, "--device %s --math fast", path);
  assert_string_equal(report_text(fast.report, "prediction/math"), "fast");
  assert_true(report_at(fast.report, "prediction/ms")->real >= 1e6);
  assert_string_equal(fast.messages, "");
  assert_contains(run_netc_ok(LARGE, "--device h100 --math fast").messages,
                  "--math has no effect on a count");
}

// Whether a NaN in the first of the samples reaches the second.
static bool library_mixes_samples(const char *math) {
  Netc *netc = netc_new();
  assert_int_equal(netc_set_option(netc, "--cpu", "x86-64-v3"), NETC_OK);
  assert_true(!math || netc_set_option(netc, "--math", math) == NETC_OK);
  assert_int_equal(netc_load_text(netc, "net n(x: f32[512, 1024]) { return linear(x, 1024) }"),
                   NETC_OK);
  assert_int_equal(netc_compile(netc), NETC_OK);
  float *x = netc_input(netc, 0)->data;
  for (int i = 0; i < 1024; i++) {
    x[i] = NAN;
  }
  assert_int_equal(netc_run(netc), NETC_OK);
  const float *y = netc_output(netc, 0)->data;
  bool mixes = false;
  for (int i = 1024; i < 2 * 1024; i++) {
    mixes |= isnan(y[i]) != 0;
  }
  netc_free(netc);
  return mixes;
}

static void the_library_takes_the_setting(void **state) {
  (void)state;
  assert_false(library_mixes_samples(NULL));
  assert_true(library_mixes_samples("fast"));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_setting_adds_an_algorithm),
                                     cmocka_unit_test(a_calibration_prices_the_plan_of_the_setting),
                                     cmocka_unit_test(the_library_takes_the_setting)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(the_report_names_the_setting, cases);
}
