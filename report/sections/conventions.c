// `--convention all`. Each tool's total is netc's MACs, once or twice, plus what it counts
// differently. Those differences are given op by op, so they add up to the whole gap.
#include "passes/analysis/subtotals.h"
#include "report/sections/cost.h"
#include "report/sizes.h"
#include "support/map.h"

static void add_uncounted_ops(Tree *list, const Ledger *ledger) {
  Map listed = {0};
  for (int i = 0; i < ledger->row_count; i++) {
    const CostRow *row = &ledger->rows[i];
    const char *op = cost_op_name(row->node);
    if (row->tally && row->tally->uncounted && !map_get(&listed, op)) {
      map_put(list->arena, &listed, op, op);
      tree_add_string(list, NULL, op);
    }
  }
}

static void add_counts(Tree *entry, Calc *calc, const Convention *convention,
                       const Ledger *ledger) {
  tree_add_size(entry, "count", ledger->total.of[FIGURE_TALLY]);
  Tree *by_op = tree_add_map(entry, "by_op");
  Tree *differences = tree_add_map(entry, "differences");
  Subtotals ops = subtotals_by_op(calc, ledger);
  for (int i = 0; i < ops.count; i++) {
    const Size *of = ops.items[i]->figures.of;
    Size difference =
        size_sub(calc, of[FIGURE_TALLY], size_times(calc, convention->per_mac, of[FIGURE_MACS]));
    tree_add_size(by_op, ops.items[i]->name, of[FIGURE_TALLY]);
    if (!size_is(difference, 0)) {
      tree_add_size(differences, ops.items[i]->name, difference);
    }
  }
  add_uncounted_ops(tree_add_list(entry, "uncounted"), ledger);
}

bool report_add_conventions(Tree *report, const Analysis *analysis) {
  Tree *all = tree_add_map(report, "conventions");
  for (const Convention *const *each = conventions; *each; each++) {
    Ledger ledger;
    if (!analyse_phase(analysis, PHASE_FORWARD, *each, &ledger)) {
      return false;
    }
    Tree *entry = tree_add_map(all, (*each)->name);
    tree_add_string(entry, "tool", (*each)->tool);
    tree_add_integer(entry, "per_mac", (*each)->per_mac);
    add_counts(entry, analysis->calc, *each, &ledger);
    if (analysis->step) {
      if (!analyse_phase(analysis, PHASE_BACKWARD, *each, &ledger)) {
        return false;
      }
      add_counts(tree_add_map(entry, "backward"), analysis->calc, *each, &ledger);
    }
  }
  return true;
}
