// The ops that a figure leaves out. A verdict on that figure has to name them.
#pragma once

#include "report/checks/query.h"

typedef LIST(const Tree *) OpRows; // Each has a `name` and an `op`.

// Unknown ops are missing from every figure, and those without a rule in the convention from
// `count`.
OpRows uncounted_in(Arena *arena, const Tree *report, const Found *figure);
// Those of `now` that `before` has no counterpart for. A renamed op is not a new one.
OpRows uncounted_added(Arena *arena, OpRows before, OpRows now);

// Adds a list of `{name, op}`, unless it would be empty.
void uncounted_add(Tree *entry, const char *key, OpRows ops);
// "2 uncounted ops: gate (Foo), add_1 (add)", for such a list.
const char *uncounted_text(Arena *arena, const Tree *list);
// "ok", or "ok, without 2 uncounted ops" if the entry has `uncounted`.
const char *verdict_with_gaps(Arena *arena, const char *verdict, const Tree *entry);
