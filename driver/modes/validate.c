// --validate: the four comparisons of docs/validation.md. The model is compiled three times, and
// only one of them is in memory at once: the reference with counters, tuned with counters, and
// tuned.
#include "driver/running/profile.h"
#include "verify/agreement.h"
#include "verify/audit.h"

// Some CPUs add beside their FMA units, so code can pass the FMA peak, though not by more than
// this.
static const double MOST_OF_PEAK = 1.5;
enum { MOST_ERRORS_SHOWN = 10 };

typedef struct {
  Session *session;
  Program program;
  const Device *device;
  Audit audit;
  const Tensor *plain_outputs;
  const int64_t *tuned_step_flops;
  Instance timed;
  Agreement agreement;
  Profile profile;
  int failures;
} Validation;

static void show_progress(const Validation *v, double done, const char *label) {
  if (v->session->progress) {
    v->session->progress(v->session->progress_context, done, label);
  }
}

// Null after an error.
static const int64_t *count_on(Validation *v, const Target *target) {
  Instance instance;
  if (!program_start(&v->program, v->device, target, EXECUTE_COUNTED, &instance)) {
    return NULL;
  }
  const int64_t *flops = run_counting(&v->program, &instance);
  if (flops && target == &target_reference) {
    v->audit = audit_ops(&v->program, instance.plan, flops);
    v->plain_outputs = outputs_snapshot(&v->program, &instance);
  }
  arena_free(instance.arena);
  return flops;
}

static bool is_too_fast(const Validation *v, const GroupTime *time) {
  double most = MOST_OF_PEAK * v->device->cpu.threads * v->profile.timing.one_core_peak;
  return time->work.flops > most * time->seconds;
}

// A peak that was measured while the machine was busy is too low, so it gets further chances.
static bool time_groups(Validation *v) {
  enum { TRIES = 3 };
  bool doubtful = true;
  for (int try = 0; doubtful && try < TRIES; try++) {
    if (!profile_measure(v->session, &v->timed, v->tuned_step_flops, &v->profile)) {
      return false;
    }
    doubtful = false;
    for (int i = 0; i < v->profile.groups.count; i++) {
      doubtful |= is_too_fast(v, &v->profile.groups.items[i]);
    }
  }
  return true;
}

static bool gather_evidence(Validation *v) {
  show_progress(v, 0, "counting what the reference loops execute");
  if (!profile_begin(v->session, v->device, &v->profile) || !count_on(v, &target_reference)) {
    return false;
  }
  show_progress(v, 0.5, "counting what the tuned code executes");
  v->tuned_step_flops = count_on(v, &target_cpu);
  show_progress(v, 0.7, "comparing and timing");
  return v->tuned_step_flops &&
         program_start(&v->program, v->device, &target_cpu, EXECUTE_FAST, &v->timed) &&
         executor_run(v->timed.executor, v->session->diags) &&
         agreement_check(&v->program, v->device, v->plain_outputs, instance_outputs(&v->timed),
                         &v->agreement) &&
         time_groups(v);
}

// The report lists every failure; the messages name the first few.
static bool worth_a_message(Validation *v) {
  return v->failures++ < MOST_ERRORS_SHOWN;
}

static void judge(Validation *v) {
  Arena *arena = v->session->arena;
  Diags *diags = v->session->diags;
  for (int i = 0; i < v->audit.rows.count; i++) {
    const AuditRow *row = v->audit.rows.items[i];
    if (row->counted != row->executed && worth_a_message(v)) {
      diag_error(diags, row->op->span, "'%s' (%s, %s) is counted as %s FLOPs, but executes %s",
                 row->op->name, cost_op_name(row->op), phase_name(row->phase),
                 wide_grouped_text(arena, row->counted), wide_grouped_text(arena, row->executed));
    }
  }
  for (int i = 0; i < v->agreement.count; i++) {
    const Difference *output = &v->agreement.outputs[i];
    if (output->error > output->allowed && worth_a_message(v)) {
      diag_error(diags, NOWHERE,
                 "the tuned code's '%s' is off by %.2g of its largest value; %.2g is allowed",
                 output->name, output->error, output->allowed);
    }
  }
  for (int i = 0; i < v->profile.groups.count; i++) {
    const GroupTime *time = &v->profile.groups.items[i];
    if (is_too_fast(v, time) && worth_a_message(v)) {
      diag_error(diags, group_row(time->group)->span,
                 "'%s' would have run at %.0f GFLOP/s, faster than this machine can",
                 group_row(time->group)->name, time->work.flops / time->seconds / 1e9);
    }
  }
}

static void report_ops(const Audit *audit, Tree *ops) {
  for (int i = 0; i < audit->rows.count; i++) {
    const AuditRow *row = audit->rows.items[i];
    Tree *op = tree_add_map(ops, NULL);
    tree_add_string(op, "name", row->op->name);
    tree_add_string(op, "op", cost_op_name(row->op));
    tree_add_string(op, "phase", phase_name(row->phase));
    tree_add_integer(op, "counted_flops", row->counted);
    tree_add_integer(op, "executed_flops", row->executed);
    tree_add_bool(op, "ok", row->counted == row->executed);
  }
}

static void report_outputs(const Agreement *agreement, Tree *outputs) {
  for (int i = 0; i < agreement->count; i++) {
    const Difference *difference = &agreement->outputs[i];
    Tree *output = tree_add_map(outputs, NULL);
    tree_add_string(output, "name", difference->name);
    tree_add_real(output, "error", difference->error);
    tree_add_real(output, "allowed", difference->allowed);
    tree_add_bool(output, "ok", difference->error <= difference->allowed);
  }
}

static void report(const Validation *v) {
  profile_report(&v->program, &v->timed, &v->profile, v->session->report);
  Wide tuned_flops = 0;
  for (int s = 0; s < v->timed.plan->steps.count; s++) {
    tuned_flops += v->tuned_step_flops[s];
  }
  Tree *validation = tree_add_map(v->session->report, "validation");
  tree_add_bool(validation, "ok", v->failures == 0);
  tree_add_integer(validation, "counted_flops", v->audit.counted);
  tree_add_integer(validation, "executed_flops", v->audit.executed);
  tree_add_integer(validation, "tuned_flops", tuned_flops);
  tree_add_real(validation, "max_error", v->agreement.max_error);
  tree_add_real(validation, "tolerance", AGREEMENT_TOLERANCE);
  report_ops(&v->audit, tree_add_list(validation, "ops"));
  report_outputs(&v->agreement, tree_add_list(validation, "outputs"));
  Tree *too_fast = tree_add_list(validation, "too_fast");
  for (int i = 0; i < v->profile.groups.count; i++) {
    if (is_too_fast(v, &v->profile.groups.items[i])) {
      tree_add_string(too_fast, NULL, group_row(v->profile.groups.items[i].group)->name);
    }
  }
}

Status validate_model(Session *session, const Graph *model) {
  Validation v = {.session = session};
  if (!session_program(session, model, &v.program)) {
    return STATUS_BAD_INPUT;
  }
  Status status = cost_report(session, model, v.program.backward, session->report);
  if (status != STATUS_OK && status != STATUS_CHECK_FAILED) {
    return status;
  }
  v.device = session_device(session);
  bool gathered = v.device && gather_evidence(&v);
  show_progress(&v, 1, "");
  if (!gathered) {
    return STATUS_BAD_INPUT;
  }
  judge(&v);
  report(&v);
  return v.failures > 0 ? STATUS_CHECK_FAILED : status;
}

Status mode_validate(Session *session) {
  return validate_model(session, session_model(session));
}
