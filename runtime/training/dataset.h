// The samples that a model trains on: a column for each input of the training step, cut into
// shuffled batches along the first axis.
#pragma once

#include "runtime/values/random.h"

typedef struct {
  int input;        // Its place among the inputs of the step.
  const char *path; // For messages.
  Tensor samples;
} DataColumn;

typedef struct {
  Arena *arena;
  const Graph *step;
  LIST(DataColumn) columns;
  int64_t sample_count, batch_size;
  int64_t *order; // The samples of this epoch.
} Dataset;

// Until it has a column, it is one sample with nothing in it.
Dataset dataset_new(Arena *arena, const Graph *step);
// Checks that the samples suit the input, and the columns before it.
bool dataset_add(Dataset *dataset, DataColumn column, Diags *diags);
// Like `dataset_add`, and checks that each label is one of `classes`, unless that is 0.
bool dataset_add_labels(Dataset *dataset, DataColumn column, int64_t classes, Diags *diags);
// Adds `batches` batches of random values. `decomposed` is the step as primitives.
void dataset_add_random(Dataset *dataset, const Graph *decomposed, int input, int batches,
                        uint64_t seed);

// The samples that do not fill a last batch sit the epoch out.
int64_t dataset_batch_count(const Dataset *dataset);
void dataset_shuffle(Dataset *dataset, Random *random);
// Writes one batch of a column as elements of type `held`.
void dataset_fill(const Dataset *dataset, const DataColumn *column, int64_t batch, DType held,
                  void *destination);
