#include "tests/harness.h"

#include "ir/ops/elementwise.h"
#include "ir/sources.h"
#include "plan/reference/loops.h"
#include "runtime/executor.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static Executor *start(const Plan *plan, bool guarded, Diags *diags) {
  Device *device = host_open(test_arena(), &plan->cpu, diags);
  device->guarded = guarded;
  Weights *weights = weights_open(test_arena(), plan->graph, NULL, 0, diags, test_limits());
  Executor *executor =
      executor_new(test_arena(), device, plan, weights, EXECUTE_FAST, diags, test_limits());
  assert_non_null(executor);
  return executor;
}

static Cpu one_thread(void) {
  Cpu cpu = cpu_host();
  cpu.threads = 1;
  return cpu;
}

static Value *constant_weight(Builder *b, const char *name, double value) {
  Weight *weight = NEW(b->arena, Weight);
  *weight = (Weight){.name = name, .init = {INIT_CONSTANT, value}};
  return ir_weight(b, weight, type_of(DTYPE_F32, SHAPE(size_of(1))));
}

// (p, q) = (q, p + q) must read both before it writes either.
static void phases_run_apart_and_assign_together(void **state) {
  (void)state;
  Diags *diags = test_diags();
  Builder b = builder_new(graph_new(test_arena(), "fibonacci"), diags, test_limits());
  Value *p = constant_weight(&b, "p", 1), *q = constant_weight(&b, "q", 2);
  Value *unread = constant_weight(&b, "unread", 7);
  ir_output(&b, "y", ir_mul(&b, p, q));
  b.phase = PHASE_UPDATE;
  ir_assign(&b, q, ir_add(&b, p, q));
  ir_assign(&b, p, q);
  Cpu cpu = one_thread();
  Executor *executor =
      start(plan_graph(test_arena(), b.graph, &target_reference, &cpu, diags, test_limits()), false,
            diags);
  const float *y = executor_output(executor, 0);
  float *values = (float *)executor_weight(executor, p, diags).data;

  assert_true(executor_run_phase(executor, PHASE_FORWARD, diags));
  assert_true(*y == 2 && *values == 1);
  assert_true(executor_run_phase(executor, PHASE_UPDATE, diags));
  assert_true(*y == 2 && *values == 2);
  assert_true(executor_run(executor, diags));
  assert_true(*y == 6 && *values == 3);
  *values = 10;
  assert_true(executor_run(executor, diags));
  assert_true(*y == 50);
  assert_true(*(float *)executor_weight(executor, unread, diags).data == 7);
}

// A plan whose one step fills `extra` floats more than its output has.
static Plan *overrunning_plan(int64_t extra) {
  const Graph *graph = test_graph("net n(x: f32[16]) { return relu(x) }", false);
  const Value *value = graph->outputs.items[0].value;
  Cpu cpu = one_thread();
  Plan *plan = plan_new(test_arena(), graph, &target_reference, &cpu, true);
  Placed output = plan_tensor(plan, value->type);
  plan_add_output(plan, output);
  plan_begin_group(plan, value->node);
  output.dims[0] += extra;
  loops_fill(plan, &output, 1);
  plan_finish(plan, false);
  return plan;
}

static void guards_report_a_store_into_the_slack(void **state) {
  (void)state;
  Diags *diags = test_diags();
  assert_true(executor_run(start(overrunning_plan(0), true, diags), diags));
  assert_false(executor_run(start(overrunning_plan(1), true, diags), diags));
  assert_contains(test_messages(diags), "plain_fill stored past the end of its argument 0");
}

static void guards_fault_past_the_slack(void **state) {
  (void)state;
  Diags *diags = test_diags();
  Executor *executor = start(overrunning_plan(BUFFER_SLACK / sizeof(float) + 1), true, diags);
  pid_t child = fork();
  if (child == 0) {
    (void)signal(SIGSEGV, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    _exit(executor_run(executor, diags));
  }
  int status = 0;
  waitpid(child, &status, 0);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(phases_run_apart_and_assign_together),
                                     cmocka_unit_test(guards_report_a_store_into_the_slack),
                                     cmocka_unit_test(guards_fault_past_the_slack)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
