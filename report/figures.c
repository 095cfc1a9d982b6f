// Shared by the sections, the budgets and the diff.
#include "report/figures.h"

#include "report/pages/page.h"

#include <string.h>

ReportPhases report_phases(Arena *arena, const Tree *report) {
  static const ReportPhase later[] = {
      {.key = "loss", .title = "Loss"},
      {.key = "loss_backward", .title = "Loss gradient"},
      {.key = "backward", .title = "Backward pass"},
      {.key = "update", .title = "Optimiser step"},
  };
  ReportPhases phases = {0};
  list_push(arena, &phases, (ReportPhase){"forward", "Forward pass", report});
  for (int i = 0; i < COUNT_OF(later); i++) {
    const Tree *tree = tree_get(report, later[i].key);
    if (tree) {
      list_push(arena, &phases, (ReportPhase){later[i].key, later[i].title, tree});
    }
  }
  return phases;
}

bool figure_is_bytes(const char *key) {
  static const char *const of_training[] = {"memory.weights", "memory.gradients",
                                            "memory.optimizer", "memory.saved_activations",
                                            "memory.total"};
  for (int i = 0; i < COUNT_OF(of_training); i++) {
    if (string_equal(key, of_training[i])) {
      return true;
    }
  }
  const char *dot = strrchr(key, '.');
  const char *last = dot ? dot + 1 : key;
  return strstr(last, "bytes") || string_equal(last, "peak_memory");
}

const char *amount_brief_text(Arena *arena, const char *key, Wide amount) {
  return figure_is_bytes(key) ? bytes_text(arena, amount) : scaled_text(arena, (double)amount);
}

const char *figure_brief_text(Arena *arena, const char *key, const Tree *figure) {
  if (!figure || figure->kind != TREE_INTEGER) {
    return tree_text(arena, figure);
  }
  return amount_brief_text(arena, key, figure->integer);
}

bool figure_is_set(const Tree *figure) {
  return figure && !(figure->kind == TREE_INTEGER && figure->integer == 0);
}
