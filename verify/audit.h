// Sets the FLOPs that each op's rule counts beside those that its reference loops execute.
#pragma once

#include "passes/analysis/cost.h"
#include "runtime/program.h"

typedef struct {
  const Node *op; // As the user wrote it.
  Phase phase;
  Wide counted, executed;
} AuditRow;

typedef struct {
  LIST(AuditRow *) rows; // As `--cost` lists them.
  Wide counted, executed;
} Audit;

// Runs counted code once, and gives what each step executed. Null after an error.
int64_t *run_counting(const Program *program, const Instance *instance);

// `step_flops` are from a run of the program's reference plan.
Audit audit_ops(const Program *program, const Plan *reference, const int64_t *step_flops);
