// A verdict names the ops that its figure leaves out.
#include "tests/harness.h"

#include "tests/onnx/model_text.h"

// fvcore has no rule for `sin`.
static const char WAVY[] = "param n = 1\nnet m(x: f32[2, 4]) {\n"
                           "  x = linear(x, 4) as 'a.fc'\n"
                           "  for i in range(n) { x = sin(x) as 'b.wave{i}' }\n"
                           "  return x\n}";

static const char *with_unknown(const char *file, const char *nodes) {
  return onnx_file_from_text(
      file,
      string_format(test_arena(), "input x f32[4]  %s  info h f32[4]  output y f32[4]", nodes));
}

static void a_budget_names_unknown_ops(void **state) {
  (void)state;
  const char *path = with_unknown("one.onnx", "h = Relu(x)  y = my.Foo(h) as \"gate\"");
  Outcome outcome = run_netc_ok(NULL, "%s --allow-unknown --budget macs=1", path);
  assert_contains(outcome.messages,
                  "warning: the budget of macs does not cover 1 uncounted op: gate (my.Foo)");
  assert_contains(outcome.output, "ok, without 1 uncounted op");
  assert_contains(outcome.output, "macs leaves out 1 uncounted op: gate (my.Foo)");
  assert_string_equal(report_text(outcome.report, "budget/0/uncounted"),
                      "[{name: gate, op: my.Foo}]");
  outcome = run_netc_ok(NULL, "%s --allow-unknown --device h100 --budget prediction.ms=1", path);
  assert_string_equal(report_text(outcome.report, "budget/0/uncounted/0/name"), "gate");
}

static void a_convention_leaves_ops_out_of_its_own_count(void **state) {
  (void)state;
  Outcome outcome =
      run_netc_ok(WAVY, "--convention fvcore -D n=7 --budget count=1K --budget b.count=0 "
                        "--budget a.count=1K --budget macs=1K");
  assert_contains(outcome.messages, "7 uncounted ops: b.wave0 (sin), b.wave1 (sin), ");
  assert_contains(outcome.messages, "b.wave4 (sin) and 2 more");
  static const int left_out[] = {7, 7, 0, 0};
  const Tree *entry = report_at(outcome.report, "budget")->first;
  for (int i = 0; i < COUNT_OF(left_out); i++, entry = entry->next) {
    const Tree *list = tree_get(entry, "uncounted");
    assert_int_equal(list ? list->count : 0, left_out[i]);
  }
}

static void a_sweep_names_them_for_each_row(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok(WAVY, "--convention fvcore --sweep n=0,2 --budget count=1K");
  assert_null(tree_get(report_at(outcome.report, "sweep/0/budget/0"), "uncounted"));
  assert_string_equal(report_text(outcome.report, "sweep/1/budget/0/uncounted/1/name"), "b.wave1");
  assert_string_equal(report_text(outcome.report, "sweep/1/uncounted_ops"), "[sin]");
  assert_contains(outcome.output, "ok, without 2 uncounted ops");
  assert_contains(outcome.output, "Uncounted: sin");
}

typedef struct {
  const char *name, *nodes;
  int status;
  const char *message;
} Change;

static const Change changes[] = {
    {"the same", "h = Relu(x)  y = my.Foo(h) as \"gate\"", 0,
     "warning: the limit on macs does not cover 1 uncounted op: gate (my.Foo)"},
    {"renamed", "h = Relu(x)  y = my.Foo(h) as \"door\"", 0, "does not cover 1 uncounted op: door"},
    {"gone", "h = Relu(x)  y = Relu(h)", 0, ""},
    {"one more", "h = my.Foo(x) as \"early\"  y = my.Foo(h) as \"gate\"", 3,
     "error: the growth of macs is unknown, since the model has gained 1 uncounted op: early "
     "(my.Foo)"},
    {"another under the old name", "h = Relu(x)  y = my.Bar(h) as \"gate\"", 3,
     "gained 1 uncounted op: gate (my.Bar)"},
};

static void growth_allows_no_new_one(void **state) {
  const Change *row = *state;
  const char *saved = test_path("old.yaml");
  run_netc_ok(NULL, "%s --allow-unknown -o %s", with_unknown("old.onnx", changes[0].nodes), saved);
  Outcome outcome = run_netc(NULL, "--diff %s %s --allow-unknown --max-increase macs=1G", saved,
                             with_unknown("new.onnx", row->nodes));
  assert_contains(outcome.messages, row->message);
  assert_int_equal(outcome.status, row->status);
  assert_int_equal(report_at(outcome.report, "diff/max_increase/0/ok")->truth, row->status == 0);
}

static void growth_under_a_convention(void **state) {
  (void)state;
  const char *saved = test_path("wavy.yaml");
  run_netc_ok(WAVY, "--convention fvcore -o %s", saved);
  run_netc_ok(WAVY, "--diff %s --convention fvcore -D n=2 --max-increase macs=0", saved);
  Outcome outcome =
      run_netc(WAVY, "--diff %s --convention fvcore -D n=2 --max-increase count=0", saved);
  assert_int_equal(outcome.status, 3);
  assert_string_equal(report_text(outcome.report, "diff/max_increase/0/new_uncounted"),
                      "[{name: b.wave1, op: sin}]");
  assert_contains(outcome.output, "new uncounted ops");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_budget_names_unknown_ops),
                                     cmocka_unit_test(a_convention_leaves_ops_out_of_its_own_count),
                                     cmocka_unit_test(a_sweep_names_them_for_each_row),
                                     cmocka_unit_test(growth_under_a_convention)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(growth_allows_no_new_one, changes);
}
