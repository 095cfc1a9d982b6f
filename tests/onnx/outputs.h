// Runs a model and reads back what it gave.
#pragma once

#include "ir/tensor.h"

// The elements of all its outputs, one after another. `arguments` names the model.
Reals run_for_outputs(const char *arguments);
// With options that only a run takes.
Reals run_for_outputs_with(const char *arguments, const char *options);
// Fails the test unless the two agree to a share of the largest magnitude.
void assert_same_outputs(Reals got, Reals expected);
