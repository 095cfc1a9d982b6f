// Runs a small graph on the reference loops, with its arithmetic counted, and reads and writes its
// tensors as doubles.
#pragma once

#include "tests/harness.h"

#include "runtime/executor.h"

typedef struct {
  Arena *arena;
  const Graph *graph;
  Executor *executor;
} Evaluation;

// Inputs and weights start with random values. Fails the test on any error.
Evaluation evaluation_new(const Graph *graph);
void evaluation_free(Evaluation evaluation);

// Also checks that the FLOPs which it executes are those that the graph's cost rules count.
void evaluation_run(Evaluation evaluation);

// The elements of an input or a weight of the graph, or of the model that it derives from.
void *evaluation_source(Evaluation evaluation, const Value *source);
int64_t evaluation_output_count(Evaluation evaluation, int output);
double evaluation_output(Evaluation evaluation, int output, int64_t element);
