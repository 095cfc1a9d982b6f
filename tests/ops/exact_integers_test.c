// A constant keeps all its 64 bits, in the reference loops, in the tuned code and through ONNX.
#include "tests/harness.h"

#include "tests/onnx/model_text.h"

// 2^53 + 1 is the first integer that a double lacks. U is 2^64 - 3.
#define N "9007199254740993"
#define U "18446744073709551613"

typedef struct {
  const char *expression, *values;
} Case;

// `x` is [0, 1] in i64, and `u` the same in u64.
static const Case cases[] = {
    {"full([2], " N ", 'i64')", "[" N ", " N "]"},
    {"full([1], -9223372036854775807, 'i64')", "[-9223372036854775807]"},
    {"full([1], " U ", 'u64')", "[" U "]"},
    {"full([1], 2 ** 70, 'i64')", "[9223372036854775807]"},
    {"pad(x, [1, 1], value=" N ")", "[" N ", 0, 1, " N "]"},
    {"pad(x, [-1, 2], value=-" N ")", "[1, -" N ", -" N "]"},
    {"pad(u, [1, 0], value=" U ")", "[" U ", 0, 1]"},
    {"clamp(x, min=" N ")", "[" N ", " N "]"},
    {"clamp(x + " N ", max=" N ")", "[" N ", " N "]"},
    {"clamp(u, min=" U ")", "[" U ", " U "]"},
    {"x + buffer([2], init=" N ", dtype='i64')", "[" N ", 9007199254740994]"},
    {"u + " U, "[" U ", 18446744073709551614]"},
    {"maximum(u, " U ")", "[" U ", " U "]"},
    {"where(x > 0, " N ", x)", "[0, " N "]"},
    {"x + max(2.0 ** 53, " N ")", "[" N ", 9007199254740994]"},
    {"x + (" N " > 2.0 ** 53)", "[1, 2]"},
};

static void values_are_exact(void **state) {
  const Case *row = *state;
  const char *source = string_format(
      test_arena(), "net m(seed: f32[1]) {\n x = arange(2)\n u = cast(x, 'u64')\n return %s }",
      row->expression);
  assert_string_equal(report_text(run_netc_ok(source, "--run").report, "results/0/first"),
                      row->values);
  assert_string_equal(report_text(run_netc_ok(source, "--run --plain").report, "results/0/first"),
                      row->values);
  run_netc_ok(source, "--emit onnx -o %s", test_path("m.onnx"));
  Outcome imported = run_netc_ok(NULL, "--run %s", test_path("m.onnx"));
  assert_string_equal(report_text(imported.report, "results/0/first"), row->values);
}

static void onnx_pads_exactly(void **state) {
  (void)state;
  const char *path = onnx_file_from_text(
      "pad.onnx", "tensor x i64[1] = (7)  tensor pads i64[2] = (1, 0)  tensor a i64[] = (2)\n"
                  "tensor b i64[] = (4503599627370496)  tensor one i64[] = (1)\n"
                  "even = Mul(a, b)  odd = Add(even, one)  y = Pad(x, pads, odd)  output y");
  assert_string_equal(report_text(run_netc_ok(NULL, "--run %s", path).report, "results/0/first"),
                      "[" N ", 7]");
}

static void the_ir_shows_every_digit(void **state) {
  (void)state;
  Outcome ir = run_netc_ok("net m(x: i64[2]) { return clamp(x + " N ", max=-" N ") }", "--emit ir");
  assert_contains(ir.output, "literal(" N ")");
  assert_contains(ir.output, "min=none, max=-" N ")");
}

static void an_input_that_would_be_rounded_is_refused(void **state) {
  (void)state;
  const char *path = test_path("x.npy");
  run_netc_ok("net m(x: f32[1]) { return full([1], 2 ** 63, 'f64') }", "--run --output %s", path);
  Outcome outcome = run_netc("net m(x: i64[1]) { return x + 0 }", "--run --input x=%s", path);
  assert_contains(outcome.messages, "cannot hold element 0");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(onnx_pads_exactly),
                                     cmocka_unit_test(the_ir_shows_every_digit),
                                     cmocka_unit_test(an_input_that_would_be_rounded_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(values_are_exact, cases);
}
