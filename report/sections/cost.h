// Runs the analyses of a model and writes their results into a report. docs/reports.md has the
// keys.
#pragma once

#include "passes/analysis/cost.h"
#include "support/tree.h"

// Raised when a key changes its meaning or goes away.
enum { REPORT_SCHEMA = 1 };

typedef struct {
  const Graph *model;
  const Backward *backward; // May be null.
  Precision precision;
  const Convention *convention; // May be null.
  bool all_conventions;
  bool explain;
  const Limits *limits;
  Diags *diags;
} CostRequest;

// False after an error.
bool report_add_cost(Tree *report, const CostRequest *request);

// `schema`, `net`, `settings`, `inputs` and `outputs`.
void report_add_model(Tree *report, const Storage *model);
void report_add_tensor(Tree *list, const Storage *storage, const char *name, const Value *value);

// `conventions`: every convention's total, and the ops that make it differ from netc's MACs.
bool report_add_conventions(Tree *report, const CostRequest *request, const Storage *model,
                            Calc *calc);
// False, with an error at the first op that is at fault, if a figure has outgrown its limit.
bool ledger_check(const Ledger *ledger, Diags *diags);
