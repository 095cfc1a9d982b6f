// Budgets, from the command line and from files.
#include "tests/harness.h"

// MACs: 1,000 in body.wide, 500 in body.narrow, and twice 25 in step.
static const char model[] =
    "param n = 1\n"
    "net m(x: f32[n, 10]) {\n"
    "  x = x |> linear(100) as \"body.wide\" |> linear(5) as \"body.narrow\"\n"
    "  return x |> linear(5) as shared step |> linear(5) as shared step\n"
    "}\n";

typedef struct {
  const char *name, *options;
  const char *file; // A budget file to add, or null.
  int status;
  const char *message;
} BudgetCase;

static const BudgetCase budgets[] = {
    {"at the limit", "--budget macs=1.55K", NULL, 0, ""},
    {"one over", "--budget macs=1549", NULL, 3,
     "macs is 1,550, over its budget of 1,549 by 1 (0.1%)"},
    {"contributors", "--budget total.macs=0", NULL, 3,
     "are body.wide (1.00 K), body.narrow (500), step (25)"},
    {"a module", "--budget body.macs=1K", NULL, 3, "are body.wide (1.00 K), body.narrow (500)\n"},
    {"an op", "--budget body.narrow.params=500", NULL, 3, "is 505"},
    {"a shared op", "--budget step.macs=49", NULL, 3, "is 50"},
    {"a module by its full key", "--budget by_module.body.macs=1", NULL, 3, "is 1,500"},
    {"a figure that rows leave out", "--budget body.buffers=0", NULL, 0, ""},
    {"peak memory", "--budget peak_memory=1", NULL, 3, "are body.wide (400 B), x (40 B)"},
    {"the backward pass", "--backward --budget backward.macs=2K", NULL, 3, "is 2,100"},
    {"training memory", "--backward --budget memory.gradients=1KiB", NULL, 3, "is 6,540"},
    {"in a sweep", "--sweep n=1,2 --budget macs=2K", NULL, 3, "this is at n=2"},

    {"a misspelt key", "--budget mac=1G", NULL, 2, "did you mean 'macs'?"},
    {"an unknown key", "--budget speed=1G", NULL, 2, "the figures are params, buffers, macs"},
    {"a misspelt module", "--budget bodi.macs=1G", NULL, 2, "did you mean 'body'?"},
    {"a module has no peak", "--budget body.peak_memory=1G", NULL, 2, "'body' has no figure"},
    {"a key that needs an option", "--budget backward.macs=1G", NULL, 2, "with --backward"},
    {"a bad amount", "--budget macs=lots", NULL, 2, "'lots' is not an amount"},
    {"a percentage", "--budget macs=5%", NULL, 2, "cannot be a percentage"},
    {"a formula", "--symbolic n --budget macs=1G", NULL, 2, "needs a number"},
    {"a missing file", "--budget absent.yaml", NULL, 1, "absent.yaml"},

    {"a file", "", "macs: 2K\nbody:\n  wide: {params: 1.1e3}\nbody.macs: 1_500\n", 0, ""},
    {"a file's broken line", "", "macs: 2K\nbody:\n  macs: 1K\n", 3,
     "budget.yaml:3:3: error: body.macs is"},
    {"a pasted file", "", "\u201cbody\u201d:\n\tmacs:\u00a01\u202fK\n", 3,
     "budget.yaml:2:2: error: body.macs is 1,500"},
    {"a file's misspelt key", "", "macs: 2K\nflop: 1G\n", 1, "budget.yaml:2:1: error"},
    {"a file's bad amount", "", "macs: 2 Q\n", 1, "budget.yaml:1:7: error"},
    {"a key without a limit", "", "macs:\n", 1, "needs a limit"},
    {"a module without limits", "", "body: {}\n", 1, "needs a limit"},
    {"an empty file", "", "# nothing\n", 1, "a map of limits"},
    {"not YAML", "", "macs: [", 1, "not YAML"},
};

static void budget_is_judged(void **state) {
  const BudgetCase *row = *state;
  Outcome outcome = run_netc(model, "%s %s %s", row->options, row->file ? "--budget" : "",
                             row->file ? test_write("budget.yaml", row->file) : "");
  assert_contains(outcome.messages, row->message);
  assert_int_equal(outcome.status, row->status);
  assert_int_equal(*outcome.output != '\0', row->status == 0 || row->status == 3);
}

static void a_broken_budget_is_in_the_report(void **state) {
  (void)state;
  const char *path = test_path("report.yaml");
  assert_int_equal(run_netc(model, "--budget params=1M --budget macs=1K -o %s", path).status, 3);
  assert_contains(test_read(path), "- {key: params, limit: 1000000, value: 1635, ok: true}\n"
                                   "- {key: macs, limit: 1000, value: 1550, ok: false, over: 550,");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_broken_budget_is_in_the_report)};
  return run_rows(budget_is_judged, budgets) + cmocka_run_group_tests(tests, NULL, NULL);
}
