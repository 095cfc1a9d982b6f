// The models of `--compare`, loaded so that they get the same inputs and weights.
#pragma once

#include "driver/running/setup.h"

typedef struct {
  const char *name;
  Program program;
} Variant;

typedef LIST(Variant) VariantList;

// At least two, which take and give tensors of the same shapes.
Status variants_load(Session *session, VariantList *variants);

// Whether they would be the same program if their kernels compiled to the same code.
bool plans_are_alike(const Plan *a, const Plan *b);
