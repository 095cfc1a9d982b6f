// A ledger's rows added up by op and by module, each in order of first appearance.
#pragma once

#include "passes/analysis/cost.h"

typedef struct Subtotal {
  const char *name;
  struct Subtotal *parent; // The module around it, or null.
  int calls;
  Figures figures;
} Subtotal;

typedef LIST(Subtotal *) Subtotals;

Subtotals subtotals_by_op(Calc *calc, const Ledger *ledger);
// The op "layer1.0.conv1" lies in the modules "layer1" and "layer1.0".
Subtotals subtotals_by_module(Calc *calc, const Ledger *ledger);

// The length of the name of the module around the first `length` bytes of `name`; 0 if there is
// none. Beyond a fixed depth, dots make no more modules.
size_t module_name_length(const char *name, size_t length);
