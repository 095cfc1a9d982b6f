// --compare calls two forms equal only if it could have seen a difference.
#include "tests/harness.h"

typedef struct {
  const char *name, *first, *second;
  const char *message; // Null if they are equal.
} Pair;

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

int main(void) {
  return run_rows(is_judged, pairs);
}
