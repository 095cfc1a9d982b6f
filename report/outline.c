// `by_module` lists a module before those inside it, so each finds its parent already made. It
// joins the parent when its first op arrives, which keeps ops and modules in the order in which
// they run.
#include "report/outline.h"

#include "passes/analysis/subtotals.h"
#include "support/map.h"

#include <string.h>

typedef struct Module {
  Outline outline;
  struct Module *parent;
} Module;

static Module *module_around(const Map *modules, Module *root, const char *name) {
  size_t length = module_name_length(name, strlen(name));
  Module *module = length ? map_get_bytes(modules, name, length) : NULL;
  return module ? module : root;
}

static void attach(Module *module, Outline *entry) {
  for (; module; entry = &module->outline, module = module->parent) {
    Outline *parent = &module->outline;
    bool attached = parent->first != NULL;
    *(attached ? &parent->last->next : &parent->first) = entry;
    parent->last = entry;
    if (attached) {
      return;
    }
  }
}

Outline *outline_of(Arena *arena, const Tree *phase) {
  Module *root = NEW(arena, Module);
  root->outline = (Outline){.name = "", .figures = tree_get(phase, "total"), .is_module = true};
  Map modules = {0};
  for (const Tree *entry = tree_first(tree_get(phase, "by_module")); entry; entry = entry->next) {
    Module *module = NEW(arena, Module);
    module->outline = (Outline){.name = entry->key, .figures = entry, .is_module = true};
    module->parent = module_around(&modules, root, entry->key);
    map_put_bytes(arena, &modules, entry->key, strlen(entry->key), module);
  }
  int rows = 0;
  for (const Tree *row = tree_first(tree_get(phase, "ops")); row; row = row->next) {
    Outline *op = NEW(arena, Outline);
    *op = (Outline){.name = tree_get_string(row, "name"), .figures = row, .row = rows++};
    Module *namesake = map_get_bytes(&modules, op->name, strlen(op->name));
    attach(namesake ? namesake : module_around(&modules, root, op->name), op);
  }
  return &root->outline;
}

const char *outline_label(const Outline *entry, const Outline *ancestor) {
  size_t length = strlen(ancestor->name);
  if (length == 0) {
    return entry->name;
  }
  // An op that is named like its module keeps the last part of the name.
  if (entry->name[length] == '\0') {
    length = module_name_length(entry->name, length);
  }
  return entry->name + length + (length > 0);
}
