#include "report/checks/uncounted.h"

#include "report/figures.h"
#include "support/map.h"

OpRows uncounted_in(Arena *arena, const Tree *report, const Found *figure) {
  OpRows rows = {0};
  ReportPhases phases = report_phases(arena, report);
  bool is_tally = string_equal(figure->figure, "count");
  for (int i = 0; i < phases.count; i++) {
    const ReportPhase *phase = &phases.items[i];
    if (figure->phase && !string_equal(figure->phase, phase->key)) {
      continue;
    }
    const Tree *list = tree_get_kind(phase->tree, is_tally ? "uncounted" : "ops", TREE_LIST);
    for (const Tree *row = tree_first(list); row; row = row->next) {
      if ((is_tally || tree_get_bool(row, "unknown")) &&
          (!figure->module || name_lies_in(tree_get_string(row, "name"), figure->module))) {
        list_push(arena, &rows, row);
      }
    }
  }
  return rows;
}

static const char *label_of(Arena *arena, const Tree *row) {
  return string_format(arena, "%s (%s)", tree_get_string(row, "name"), tree_get_string(row, "op"));
}

static int *count_of(Arena *arena, Map *counts, const char *key) {
  if (!map_get(counts, key)) {
    map_put(arena, counts, key, NEW(arena, int));
  }
  return map_get(counts, key);
}

// Ops are paired by name first, and what is left by kind.
OpRows uncounted_added(Arena *arena, OpRows before, OpRows now) {
  Map by_label = {0}, by_op = {0};
  for (int i = 0; i < before.count; i++) {
    ++*count_of(arena, &by_label, label_of(arena, before.items[i]));
    ++*count_of(arena, &by_op, tree_get_string(before.items[i], "op"));
  }
  OpRows unpaired = {0}, added = {0};
  for (int i = 0; i < now.count; i++) {
    if (--*count_of(arena, &by_label, label_of(arena, now.items[i])) >= 0) {
      --*count_of(arena, &by_op, tree_get_string(now.items[i], "op"));
    } else {
      list_push(arena, &unpaired, now.items[i]);
    }
  }
  for (int i = 0; i < unpaired.count; i++) {
    if (--*count_of(arena, &by_op, tree_get_string(unpaired.items[i], "op")) < 0) {
      list_push(arena, &added, unpaired.items[i]);
    }
  }
  return added;
}

void uncounted_add(Tree *entry, const char *key, OpRows ops) {
  Tree *list = ops.count > 0 ? tree_add_list(entry, key) : NULL;
  for (int i = 0; i < ops.count; i++) {
    Tree *op = tree_add_map(list, NULL);
    tree_add_string(op, "name", tree_get_string(ops.items[i], "name"));
    tree_add_string(op, "op", tree_get_string(ops.items[i], "op"));
  }
}

static const char *number_text(Arena *arena, const Tree *list) {
  return string_format(arena, "%d uncounted op%s", list->count, list->count == 1 ? "" : "s");
}

const char *uncounted_text(Arena *arena, const Tree *list) {
  StringList labels = {0};
  for (const Tree *op = list->first; op; op = op->next) {
    list_push(arena, &labels, label_of(arena, op));
  }
  return string_format(arena, "%s: %s", number_text(arena, list),
                       string_join_some(arena, labels.items, labels.count));
}

const char *verdict_with_gaps(Arena *arena, const char *verdict, const Tree *entry) {
  const Tree *list = tree_get(entry, "uncounted");
  return list ? string_format(arena, "%s, without %s", verdict, number_text(arena, list)) : verdict;
}
