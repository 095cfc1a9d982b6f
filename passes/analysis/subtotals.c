// A row is added to its innermost module alone, and then each module to the one around it, so the
// work does not grow with the depth of the names.
#include "passes/analysis/subtotals.h"

#include "support/map.h"

#include <string.h>

// Every level repeats the name so far, so unbounded depth would make a report quadratic in it.
enum { MAX_MODULE_DEPTH = 32 };

typedef struct {
  Arena *arena;
  Map by_name;
  Subtotals all;
} Groups;

static Subtotal *new_group(Groups *groups, const char *name, Subtotal *parent) {
  Subtotal *group = NEW(groups->arena, Subtotal);
  group->name = name;
  group->parent = parent;
  map_put_bytes(groups->arena, &groups->by_name, name, strlen(name), group);
  list_push(groups->arena, &groups->all, group);
  return group;
}

static void add_calls(Calc *calc, Subtotal *group, int calls, const Figures *figures) {
  if (group) {
    group->calls += calls;
    figures_add(calc, &group->figures, figures);
  }
}

Subtotals subtotals_by_op(Calc *calc, const Ledger *ledger) {
  Groups groups = {.arena = calc->arena};
  for (int i = 0; i < ledger->row_count; i++) {
    const char *op = cost_op_name(ledger->rows[i].node);
    Subtotal *group = map_get_bytes(&groups.by_name, op, strlen(op));
    add_calls(calc, group ? group : new_group(&groups, op, NULL), 1, &ledger->rows[i].figures);
  }
  return groups.all;
}

size_t module_name_length(const char *name, size_t length) {
  size_t module = 0;
  int depth = 0;
  for (size_t i = 1; i + 1 < length && depth < MAX_MODULE_DEPTH; i++) {
    if (name[i] == '.') {
      module = i;
      depth++;
    }
  }
  return module;
}

static Subtotal *module_around(Groups *groups, const char *name, size_t length) {
  length = module_name_length(name, length);
  if (length == 0) {
    return NULL;
  }
  Subtotal *module = map_get_bytes(&groups->by_name, name, length);
  if (module) {
    return module;
  }
  Subtotal *parent = module_around(groups, name, length);
  return new_group(groups, string_copy(groups->arena, name, length), parent);
}

Subtotals subtotals_by_module(Calc *calc, const Ledger *ledger) {
  Groups groups = {.arena = calc->arena};
  Subtotal **around = NEW_ARRAY(calc->arena, Subtotal *, ledger->row_count);
  for (int i = 0; i < ledger->row_count; i++) {
    const char *name = ledger->rows[i].node->name;
    around[i] = module_around(&groups, name, strlen(name));
  }
  for (int i = 0; i < ledger->row_count; i++) {
    // An op "attn" beside "attn.out_proj" is a part of the module "attn".
    const char *name = ledger->rows[i].node->name;
    Subtotal *namesake = map_get_bytes(&groups.by_name, name, strlen(name));
    add_calls(calc, namesake ? namesake : around[i], 1, &ledger->rows[i].figures);
  }
  for (int i = groups.all.count - 1; i >= 0; i--) {
    const Subtotal *module = groups.all.items[i];
    add_calls(calc, module->parent, module->calls, &module->figures);
  }
  return groups.all;
}
