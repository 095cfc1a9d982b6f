// Each check of --validate must be able to fail.
#include "tests/harness.h"

#include "driver/running/setup.h"
#include "ir/op.h"

static const char MODEL[] = "net n(x: f32[2, 3, 8, 8]) {\n"
                            "  y = conv2d(x, 4, 3, padding=1) as conv\n"
                            "  y = relu(y) as act\n"
                            "  return linear(flatten(y), 5) as head\n"
                            "}\n";

// 512 outputs of 27 taps and a bias; 512 comparisons; 10 outputs of 256 terms and a bias.
static const char MODEL_FLOPS[] = "33802";

static Session *session_new(void) {
  Session *session = NEW(test_arena(), Session);
  *session = (Session){.arena = test_arena(),
                       .diags = test_diags(),
                       .options = {.runs = 1, .limits = *test_limits()},
                       .report = tree_new(test_arena())};
  return session;
}

static const char *page_of(const Session *session) {
  Text text = text_new(test_arena());
  report_write(session->report, &(Style){0}, &text);
  return text.bytes;
}

static void a_true_count_passes(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok(MODEL, "--validate --runs 2");
  assert_string_equal(report_text(outcome.report, "validation/counted_flops"), MODEL_FLOPS);
  assert_string_equal(report_text(outcome.report, "validation/executed_flops"), MODEL_FLOPS);
  assert_string_equal(report_text(outcome.report, "timing/runs"), "2");
  assert_true(report_at(outcome.report, "validation/tuned_flops")->integer > 0);
  assert_contains(outcome.output, "Validation passed.");
}

static Cost two_per_element(Calc *calc, const Node *node) {
  return cost_per_element(calc, node, 2);
}

static void a_corrupt_formula_fails_on_its_op(void **state) {
  (void)state;
  Graph *model = test_graph(MODEL, false);
  OpDef corrupt = *op_find("relu");
  corrupt.cost = two_per_element;
  for (int i = 0; i < model->nodes.count; i++) {
    if (model->nodes.items[i]->op == op_find("relu")) {
      model->nodes.items[i]->op = &corrupt;
    }
  }
  Session *session = session_new();
  assert_int_equal(validate_model(session, model), STATUS_CHECK_FAILED);
  assert_int_equal(session->diags->error_count, 1);
  assert_contains(test_messages(session->diags),
                  "model.net:3:7: error: 'act' (relu, forward) is counted as 1,024 FLOPs, but "
                  "executes 512");
  assert_string_equal(report_text(session->report, "validation/ok"), "false");
  assert_string_equal(report_text(session->report, "validation/ops/0/ok"), "true");
  assert_string_equal(report_text(session->report, "validation/ops/1/ok"), "false");
  assert_contains(page_of(session), "differ on 1 of 4 ops");
}

static void every_phase_of_a_step_is_audited(void **state) {
  (void)state;
  Outcome outcome = run_netc_ok(MODEL, "--validate --runs 1 --loss cross_entropy --optimizer adam");
  assert_string_equal(report_text(outcome.report, "validation/executed_flops"),
                      report_text(outcome.report, "step/flops"));
  assert_contains(outcome.output, "conv2d, backward");
  assert_contains(outcome.output, "Time by phase");
}

// Were all 96 equal rows counted, the product would seem faster than the machine.
static void merged_sums_count_once(void **state) {
  (void)state;
  const char *model = "net n(x: f32[1, 6], w: f32[6, 64]) { return expand(x, [96, 6]) @ w }";
  const Tree *report = run_netc_ok(model, "--validate --runs 1 --threads 1").report;
  Wide counted = 2 * 96 * 6 * 64;
  assert_true(report_at(report, "validation/executed_flops")->integer == counted);
  assert_true(report_at(report, "validation/tuned_flops")->integer <= counted / 2);
}

// Equal addends all round the same way, so one running sum would drift past the tolerance.
static void a_long_sum_of_few_columns_stays_accurate(void **state) {
  (void)state;
  const char *model = "net n(x: f32[34048, 2]) { return linear(x, 3, bias=true) @ weight([3]) }";
  run_netc_ok(model, "--validate --backward --runs 1 --seed 41418");
}

static void a_mask_that_is_never_stored_is_checked_with_its_readers(void **state) {
  (void)state;
  const char *model = "net n(q: f32[1, 2, 40, 16], k: f32[1, 2, 40, 3]) {\n"
                      "  return attention(q, q, q, causal=true), attention(k, k, k, causal=true)\n"
                      "}";
  run_netc_ok(model, "--validate --runs 1");
  run_netc_ok(model, "--validate --runs 1 --grad-input q --grad-input k");
}

static double allowed_in_group(const Tree *report, const char *name) {
  for (int i = 0;; i++) {
    const char *group = string_format(test_arena(), "validation/groups/%d", i);
    if (string_equal(report_text(report_at(report, group), "name"), name)) {
      return report_at(report_at(report, group), "allowed")->real;
    }
  }
}

// The second square is never computed, and its reader must not be allowed its rounding.
static void work_that_is_shared_is_checked_for_each_use(void **state) {
  (void)state;
  const char *model = "net n(x: f32[8, 64]) {\n"
                      "  w = weight([64, 64])\n"
                      "  a = matmul(x, w @ w) as first\n"
                      "  b = matmul(x, w @ w) as second\n"
                      "  return a, b\n"
                      "}";
  const Tree *report = run_netc_ok(model, "--validate --runs 1 --backward").report;
  assert_true(allowed_in_group(report, "first") == allowed_in_group(report, "second"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_true_count_passes),
      cmocka_unit_test(a_corrupt_formula_fails_on_its_op),
      cmocka_unit_test(merged_sums_count_once),
      cmocka_unit_test(every_phase_of_a_step_is_audited),

      cmocka_unit_test(a_long_sum_of_few_columns_stays_accurate),
      cmocka_unit_test(a_mask_that_is_never_stored_is_checked_with_its_readers),
      cmocka_unit_test(work_that_is_shared_is_checked_for_each_use)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
