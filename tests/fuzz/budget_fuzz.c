// Seeds: examples/build/budget.yaml tests/fuzz/budget.yaml
#include "report/checks/budget.h"
#include "tests/fuzz/reports.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Arena *arena = arena_new();
  Diags diags = {.arena = arena};
  Tree *report = known_report(arena);
  Budgets budgets = {0};
  bool kept =
      budget_read(&budgets,
                  source_decode(arena, &diags, "input", (Bytes){data, size}, ENCODING_GUESSED),
                  &diags) &&
      budget_check(report, budgets, &diags) == BUDGET_KEPT;
  if (kept != (diags.error_count == 0) || (kept && !tree_get(report, "budget"))) {
    __builtin_trap();
  }
  if (tree_get(report, "budget")) {
    Tree *verdicts = tree_new(arena);
    tree_add_shared(verdicts, "budget", tree_get(report, "budget"));
    write_every_format(arena, verdicts);
  }
  Text messages = text_new(arena);
  diags_render(&diags, false, &messages);
  arena_free(arena);
  return 0;
}
