// The counts are those of the cost report itself. A step's FLOPs go to the op that its node was
// decomposed from, or is a gradient of.
#include "verify/audit.h"

int64_t *run_counting(const Program *program, const Instance *instance) {
  const StepList *steps = &instance->plan->steps;
  int64_t *flops = NEW_ARRAY(program->arena, int64_t, steps->count + 1);
  for (int s = 0; s < steps->count; s++) {
    Completion step = {0};
    if (!executor_run_steps(instance->executor, s, s + 1, &step, program->diags)) {
      return NULL;
    }
    flops[s] = step.flops;
  }
  return flops;
}

typedef struct {
  Arena *arena;
  Audit audit;
  Map by_op[PHASE_COUNT];
} Auditor;

static AuditRow *row_of(Auditor *auditor, const Node *op, Phase phase) {
  AuditRow *row = map_get_bytes(&auditor->by_op[phase], (const void *)&op, sizeof(void *));
  if (!row) {
    row = NEW(auditor->arena, AuditRow);
    *row = (AuditRow){.op = op, .phase = phase};
    map_put_bytes(auditor->arena, &auditor->by_op[phase], (const void *)&row->op, sizeof(void *),
                  row);
    list_push(auditor->arena, &auditor->audit.rows, row);
  }
  return row;
}

static void add_counts(Auditor *auditor, Ledger ledger) {
  for (int i = 0; i < ledger.row_count; i++) {
    Wide flops = ledger.rows[i].figures.of[FIGURE_FLOPS].value;
    row_of(auditor, ledger.rows[i].node, ledger.phase)->counted += flops;
    auditor->audit.counted += flops;
  }
}

Audit audit_ops(const Program *program, const Plan *reference, const int64_t *step_flops) {
  Arena *arena = program->arena;
  Auditor auditor = {.arena = arena};
  Calc calc = {.arena = arena};
  add_counts(&auditor, cost_forward(&calc, program->model, NULL));
  if (program->backward) {
    for (Phase phase = PHASE_FORWARD + 1; phase < PHASE_COUNT; phase++) {
      add_counts(&auditor,
                 cost_phase(&calc, program->model, program->backward, program->graph, phase, NULL));
    }
  }
  for (int s = 0; s < reference->steps.count; s++) {
    const Node *node = reference->steps.items[s].group->nodes.items[0];
    if (step_flops[s] != 0) {
      row_of(&auditor, node->origin, node->phase)->executed += step_flops[s];
      auditor.audit.executed += step_flops[s];
    }
  }
  return auditor.audit;
}
