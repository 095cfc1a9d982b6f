// --run, --time, --compare and the kinds of --emit that show code. No test depends on a speed.
#include "tests/harness.h"

#include "formats/tensor_file.h"

static const char LOOKUP[] = "net n(ids: i64[3], x: f32[3, 1]) {\n"
                             "  table = cast(arange(8), 'f32') |> reshape([4, 2])\n"
                             "  return y=index_select(table, 0, ids) * x, next=ids + 1\n"
                             "}\n";

static const char *saved(const char *name, DType dtype, Ints dims, const void *data) {
  Tensor tensor = {type_of(dtype, shape_from_ints(test_arena(), dims)), data};
  assert_true(npy_write(test_arena(), test_path(name), tensor, test_diags()));
  return test_path(name);
}

static void run_reads_and_writes_files(void **state) {
  (void)state;
  const char *ids = saved("ids.npy", DTYPE_I64, INTS(3), (int64_t[]){3, 0, 1});
  const char *x = saved("x.npy", DTYPE_F64, INTS(3, 1), (double[]){1, 2, -1});
  for (int plain = 0; plain <= 1; plain++) {
    Outcome outcome = run_netc_ok(LOOKUP, "--run %s --input ids=%s --input x=%s --output %s",
                                  plain ? "--plain" : "", ids, x, test_path("y.npy"));
    Tensor y;
    assert_true(npy_read(test_arena(), test_path("y.npy"), &y, test_diags(), test_limits()));
    const float expected[] = {6, 7, 0, 2, -2, -3};
    assert_memory_equal(y.data, expected, sizeof expected);
    assert_string_equal(report_text(outcome.report, "results/1/first"), "[4, 1, 2]");
    assert_contains(outcome.output, "6, 7, 0, 2");
    assert_true(report_at(outcome.report, "results/0/min")->real == -3);
  }
}

static void a_bad_index_is_an_error_at_its_line(void **state) {
  (void)state;
  const char *ids = saved("ids.npy", DTYPE_I64, INTS(3), (int64_t[]){3, 4, 1});
  static const char *const modes[] = {"--run", "--run --plain", "--time", "--validate"};
  for (int i = 0; i < COUNT_OF(modes); i++) {
    Outcome outcome = run_netc(LOOKUP, "%s --input ids=%s", modes[i], ids);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.messages, "model.net:3:12: error: index 4 is out of range for a "
                                      "dimension of size 4 in index_select");
  }
}

static void time_accounts_for_every_group(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok(
      "net n(x: f32[8, 16]) { return x |> linear(32) as a |> relu() |> linear(4) as b }",
      "--time --runs 5 --threads 2 --trace %s", test_path("trace.json"));
  const Tree *timing = report_at(outcome.report, "timing");
  assert_string_equal(report_text(timing, "runs"), "5");
  assert_string_equal(report_text(timing, "threads"), "2");
  assert_true(tree_get_number(timing, "min_ms") <= tree_get_number(timing, "median_ms"));
  assert_true(tree_get_number(timing, "peak_gflops") > 0);
  assert_string_equal(report_text(timing, "groups/0/name"), "a");
  assert_string_equal(report_text(timing, "groups/0/ops"), "linear+relu");
  assert_string_equal(report_text(timing, "groups/0/counted_flops"), "8704"); // 256 × (32 + 2)
  assert_contains(test_read(test_path("trace.json")), "\"name\": \"b\"");
}

static void a_long_table_shows_the_slowest(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok("net n(x: f32[4]) { for i in range(90) { x = sin(x) }\n return x }",
                                "--time --plain --runs 1");
  assert_contains(outcome.output, "The slowest 40 of 91 groups");
}

static const char VARIANTS[] =
    "net a(x: f32[4, 8]) { return relu(linear(x, 8) as one) }\n"
    "net b(x: f32[4, 8]) { return relu(linear(x, 8) as two) }\n"
    "net c(x: f32[4, 8]) { y = linear(x, 8)\n return (y + abs(y)) / 2 }\n";

static void equal_variants_get_the_same_weights(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok(VARIANTS, "--compare --backward --runs 3");
  const Tree *variants = report_at(outcome.report, "comparison/variants");
  assert_int_equal(variants->count, 3);
  assert_string_equal(report_text(variants, "1/same_code_as"), "a");
  assert_string_equal(report_text(variants, "1/rank"), report_text(variants, "0/rank"));
  assert_int_equal(report_at(variants, "2/same_code_as")->kind, TREE_NULL);
  assert_contains(outcome.output, "All variants give the same outputs and gradients.");
}

typedef struct {
  const char *name, *source, *arguments;
  int status;
  const char *text; // In the messages, or if it succeeds in the output.
} Command;

static const char RELU[] = "net n(x: f32[64]) { return relu(x) }";
static const char PRODUCT[] = "net n(x: f32[12, 64]) { return linear(x, 64) }";

static const Command commands[] = {
    {"an unknown input", RELU, "--run --input y=y.npy", 1, "its inputs are x"},
    {"too many outputs", RELU, "--run --output a.npy --output b.npy", 2, "has 1 output"},
    {"too large for the limit", "net n(x: f32[1048576]) { return relu(x) }",
     "--run --limit memory=1000000", 1, "8.0 MiB"},
    {"too large for any machine", "net n(x: f32[1048576]) { return linear(x, 1048576) }",
     "--run --plain", 1, "4.0 TiB"},
    {"tiles for another CPU", PRODUCT, "--validate --runs 1 --cpu skylake-avx512", 0, "passed"},
    {"variants that differ",
     "net a(x: f32[9]) { return relu(x) }\nnet b(x: f32[9]) { return abs(x) }",
     "--compare --runs 1", 3, "b differs from a"},
    {"gradients that differ",
     "net a(x: f32[9]) { return x * x }\nnet b(x: f32[9]) { return x * floor(x * 1e6) / 1e6 }",
     "--compare --backward --runs 1", 3, "b differs from a"},
    {"weights in another order",
     "net a(x: f32[2, 3]) { return (linear(x, 4) as p) * (linear(x, 1) as q) }\n"
     "net b(x: f32[2, 3]) { return (linear(x, 1) as q) * (linear(x, 4) as p) }",
     "--compare --backward --runs 1", 0, "same outputs and gradients"},
    {"nothing to compute", "net n(x: f32[2, 3]) { return x[1:1] }", "--validate --runs 1", 0,
     "passed"},
    {"libm in vectors, on a tensor large enough that LLVM's pages go",
     "net n(x: f64[2, 300000]) { return concat([abs(x) ** erf(x), x], 1) }", "--validate --runs 1",
     0, "passed"},
    {"no inputs", "net n() { return ones([3]) * 2 }", "--validate --runs 1", 0, "passed"},
    {"variants of other shapes", "net a(x: f32[9]) { return x }\nnet b(x: f32[8]) { return x }",
     "--compare", 1, "cannot compare a, from (f32[9]) to ([9]), with b"},
    {"one variant", RELU, "--compare", 2, "two or more models"},
    {"the plan", RELU, "--emit plan --plain", 0, "plain_map"},
    {"LLVM IR", PRODUCT, "--emit llvm", 0, "llvm.fmuladd"},
    {"an object needs a name", RELU, "--emit obj", 2, "-o model.o"},
    {"an object cannot learn", PRODUCT, "--emit obj --optimizer sgd -o n.o", 1,
     "updates 'linear_0."},
    {"AVX-512", PRODUCT, "--emit asm --cpu skylake-avx512", 0, "zmm"},
    {"NEON", PRODUCT, "--emit asm --cpu neoverse-n1", 0, "fmla"},
};

static void answers(void **state) {
  const Command *row = *state;
  Outcome outcome = run_netc(row->source, "%s", row->arguments);
  assert_contains(outcome.status == 0 ? outcome.output : outcome.messages, row->text);
  assert_int_equal(outcome.status, row->status);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(run_reads_and_writes_files),
                                     cmocka_unit_test(a_bad_index_is_an_error_at_its_line),
                                     cmocka_unit_test(time_accounts_for_every_group),
                                     cmocka_unit_test(a_long_table_shows_the_slowest),
                                     cmocka_unit_test(equal_variants_get_the_same_weights)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(answers, commands);
}
