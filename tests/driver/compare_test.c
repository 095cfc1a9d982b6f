// --compare calls two forms equal only if it could have seen a difference.
#include "tests/harness.h"

typedef struct {
  const char *name, *first, *second;
  const char *message; // Null if they are equal.
} Pair;

#define UNSHOWN "cannot be shown to equal"
#define MASKED(columns) "concat([" columns ", full([64, 1], -1e30)], 1)"

// y is a large linear of x, so some of its elements lie near 0, and near every half.
static const Pair pairs[] = {
    {"opposite signs", "y > 0", "y < 0", "differs from"},
    {"beside a mask", MASKED("y"), MASKED("2 * y"), "differs from"},
    {"two roundings", "cast(round(y * 20), 'i8')", "cast(floor(y * 20), 'i8')", "differs from"},
    {"only NaNs", "sqrt(-1 - abs(y))", "log(-1 - abs(y))", "no finite element"},
    {"infinities", "log(1 - tanh(x * 12))", "x", "differs from"},
    {"a thousandth", "y", "y * 1.001", "differs from"},
    {"one row among large ones", "concat([y * 1e6, y[:1]], 0)", "concat([y * 1e6, y[1:2]], 0)",
     "differs from"},
    {"large integers", "cast(x > 0, 'i64') + 9007199254740992",
     "cast(x < 0, 'i64') + 9007199254740992", "differs from"},

    {"infinities in a few places", "where(x > 0.9, log(1 - tanh(x * 12)), x)", "x", UNSHOWN},
    {"NaNs in a few places", "x", "where(x > 0.9, sqrt(x * 3 - (x + x + x) - 1e-12), x)", UNSHOWN},
    {"wide bounds in some places", "where(x > 0.5, sin(x * 1e7), x)",
     "where(x > 0.5, cos(x * 1e7), x)", UNSHOWN},
    {"wide bounds under a mask", "where(x > 0, (x + 1e8) - 1e8, -1e30)",
     "where(x > 0, x * 3, -1e30)", UNSHOWN},
    {"many exact ties", "round(x * 4) + 1 > 2", "round(x * 4) + 1 >= 2", UNSHOWN},
    {"a term of a long sum", "sum(reshape(expand(x, [64, 64, 1024]), [4, -1]), 1)",
     "sum(reshape(expand(x, [64, 64, 1024]), [4, -1]), 1) + 2", UNSHOWN},

    {"silu", "sigmoid(y) * y", "silu(y)", NULL},
    {"relu as a maximum", "relu(y)", "maximum(y, 0)", NULL},
    {"relu as a choice", "relu(y)", "where(y > 0, y, 0)", NULL},
    {"relu as a product", "relu(y)", "y * (y > 0)", NULL},
    {"relu as a mean", "relu(y)", "(y + abs(y)) / 2", NULL},
    {"ties", "y * 3 > 0.3", "y > 0.1", NULL},
    {"underflow", "log(softmax(x * 60))", "log(softmax(60 * x))", NULL},
    {"two layers", "linear(y, 8) as top", "linear(y, 8) as top", NULL},
};

static void is_judged(void **state) {
  const Pair *row = *state;
  const char *form = "(x: f32[64, 1024]) {\n y = linear(x, 1024) as fc\n return";
  Outcome outcome = run_netc(string_format(test_arena(), "net a%s %s\n}\nnet b%s %s\n}\n", form,
                                           row->first, form, row->second),
                             "--compare --runs 1");
  assert_contains(outcome.messages, row->message ? row->message : "");
  assert_int_equal(outcome.status, row->message ? 3 : 0);
  assert_string_equal(report_text(outcome.report, "comparison/equal"),
                      row->message ? "false" : "true");
}

static void the_error_is_that_between_the_outputs(void **state) {
  (void)state;
  const char *models = "net a(x: f32[64, 4096]) { return sum(x * x, 1) }\n"
                       "net b(x: f32[64, 4096]) { return sum(x * x * 1.000001, 1) }";
  const Tree *report = run_netc_ok(models, "--compare --runs 1").report;
  double error = report_at(report, "comparison/variants/1/max_error")->real;
  assert_true(error > 0 && error < 1e-5);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_error_is_that_between_the_outputs)};
  return run_rows(is_judged, pairs) + cmocka_run_group_tests(tests, NULL, NULL);
}
