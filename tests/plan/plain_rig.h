// Runs a graph that a test builds by hand on the reference loops, counted and between guard pages.
#pragma once

#include "ir/builder.h"

typedef struct {
  Builder builder;
  LIST(const double *) input_values;
} PlainRig;

PlainRig plain_rig_new(void);
// The values must live until the run.
Value *plain_rig_input(PlainRig *rig, DType dtype, Ints dims, const double *values);
// Fails the test unless the value has these elements, to 1e-6, and costs these FLOPs.
void plain_rig_expect(PlainRig *rig, Value *value, const double *expected, int64_t flops);

#define VALUES(...) ((const double[]){__VA_ARGS__})
