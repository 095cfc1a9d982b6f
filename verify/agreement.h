// Whether code computes what its model says, and whether two models say the same.
// docs/validation.md has the method.
#pragma once

#include "verify/evidence.h"
#include "verify/verdict.h"

typedef struct {
  const char *name;
  Verdict verdict;
} NamedVerdict;

typedef struct {
  Verdict overall;
  Verdict *groups;       // By the id of a group of the tested plan. Null when models are compared.
  NamedVerdict *outputs; // The graph's outputs, and then the weights that it assigns.
  int output_count;
} Agreement;

// Runs a fresh instance of `target_stepwise` beside the evidence. `counts`, which may be null,
// gains what each of its steps executes. These give false after an error.
bool agreement_with_reference(const Evidence *evidence, const Instance *reference, Counts *counts,
                              Agreement *agreement);

// Whether the outputs in `other` are those of the model of `first`. The two have the same shapes.
bool agreement_of_models(const Evidence *first, Evidence *other, const Device *device,
                         Agreement *agreement);

// Completes "'name' …", for a verdict that does not agree.
const char *verdict_text(Arena *arena, Verdict verdict);
