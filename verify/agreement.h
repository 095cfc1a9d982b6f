// Whether two programs' outputs differ by no more than rounding explains.
#pragma once

#include "runtime/program.h"

// Every output may be off by this much, and one that is sensitive to rounding by more.
#define AGREEMENT_TOLERANCE 1e-4

typedef struct {
  const char *name;
  // Both are shares of the reference's largest finite magnitude, or of 1 if that is 0.
  double error, allowed;
} Difference;

typedef struct {
  bool ok;
  double max_error;
  int count;
  Difference *outputs;
} Agreement;

// Copies of all the outputs, which outlive the instance.
Tensor *outputs_snapshot(const Program *program, const Instance *instance);

// `expected` came from `reference`, which may be run again. The two have the same shapes. False
// after an error.
bool agreement_check(const Program *reference, const Device *device, const Tensor *expected,
                     const Tensor *actual, Agreement *agreement);
