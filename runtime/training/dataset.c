// Samples stay in their mapped files at their own types, and are converted as a batch is drawn.
#include "runtime/training/dataset.h"

#include "runtime/values/weights.h"

#include <inttypes.h>

Dataset dataset_new(Arena *arena, const Graph *step) {
  return (Dataset){.arena = arena, .step = step, .sample_count = 1, .batch_size = 1};
}

static const Value *input_of(const Dataset *dataset, const DataColumn *column) {
  return dataset->step->inputs.items[column->input];
}

static Shape sample_shape(Shape batch) {
  return shape_range(batch, batch.rank > 0, batch.rank);
}

// Axes of size 1 do not count, so that [n] serves for [n, 1], and [n, 8, 8] for [n, 1, 8, 8].
static bool same_layout(Shape a, Shape b) {
  int i = 0;
  int j = 0;
  for (;; i++, j++) {
    while (i < a.rank && shape_extent(a, i) == 1) {
      i++;
    }
    while (j < b.rank && shape_extent(b, j) == 1) {
      j++;
    }
    if (i == a.rank || j == b.rank || shape_extent(a, i) != shape_extent(b, j)) {
      return i == a.rank && j == b.rank;
    }
  }
}

static bool check_shape(const Dataset *dataset, const DataColumn *column, Diags *diags) {
  Arena *arena = dataset->arena;
  const Value *input = input_of(dataset, column);
  const char *name = input->node->name;
  Shape wanted = input->type.shape;
  Shape given = column->samples.type.shape;
  Span file = span_of_file(arena, column->path);
  if (wanted.rank == 0 || shape_extent(wanted, 0) == 0) {
    return diag_fail(diags, file, "'%s' is %s, which has no batch axis to fill", name,
                     type_text(arena, input->type));
  }
  if (given.rank == 0 || !same_layout(sample_shape(given), sample_shape(wanted))) {
    return diag_fail(diags, file, "'%s' is %s, so it needs samples of %s, but this file holds %s",
                     name, type_text(arena, input->type), shape_text(arena, sample_shape(wanted)),
                     type_text(arena, column->samples.type));
  }
  return true;
}

static bool check_counts(const Dataset *dataset, const DataColumn *column, Diags *diags) {
  const Value *input = input_of(dataset, column);
  int64_t batch = shape_extent(input->type.shape, 0);
  int64_t count = shape_extent(column->samples.type.shape, 0);
  Span file = span_of_file(dataset->arena, column->path);
  if (count < batch) {
    return diag_fail(diags, file, "%" PRId64 " samples do not fill a batch of %" PRId64, count,
                     batch);
  }
  if (dataset->columns.count == 0) {
    return true;
  }
  const DataColumn *first = &dataset->columns.items[0];
  if (batch != dataset->batch_size) {
    diag_fail(diags, file, "'%s' takes %" PRId64 " samples at a time, but '%s' takes %" PRId64,
              input->node->name, batch, input_of(dataset, first)->node->name, dataset->batch_size);
    diag_hint(diag_last(diags), "--input gives an input that is the same in every step");
    return false;
  }
  return count == dataset->sample_count ||
         diag_fail(diags, file, "this file holds %" PRId64 " samples, but %s holds %" PRId64, count,
                   first->path, dataset->sample_count);
}

static bool fail_on_element(const Dataset *dataset, const DataColumn *column, int64_t element,
                            const char *fault, Diags *diags) {
  Tensor samples = column->samples;
  int64_t per_sample = shape_element_count(sample_shape(samples.type.shape));
  return diag_fail(diags, span_of_file(dataset->arena, column->path),
                   "sample %" PRId64 " holds %.15g, but %s", element / per_sample,
                   element_as_real(samples.type.dtype, samples.data, element), fault);
}

// Conversion to an integer type must change no value.
static bool check_integers(const Dataset *dataset, const DataColumn *column, Diags *diags) {
  const Value *input = input_of(dataset, column);
  DType wanted = dtype_widened(input->type.dtype);
  Tensor samples = column->samples;
  if (dtype_is_float(wanted) || wanted == samples.type.dtype) {
    return true;
  }
  int64_t count = shape_element_count(samples.type.shape);
  for (int64_t i = 0; i < count; i++) {
    Number value = element_as_number(samples.type.dtype, samples.data, i);
    int64_t converted = 0;
    element_set_number(wanted, &converted, 0, value);
    if (element_as_number(wanted, &converted, 0) != value) {
      const char *fault = string_format(dataset->arena, "'%s' is of type %s", input->node->name,
                                        dtype_name(input->type.dtype));
      return fail_on_element(dataset, column, i, fault, diags);
    }
  }
  return true;
}

bool dataset_add(Dataset *dataset, DataColumn column, Diags *diags) {
  if (!check_shape(dataset, &column, diags) || !check_counts(dataset, &column, diags) ||
      !check_integers(dataset, &column, diags)) {
    return false;
  }
  dataset->batch_size = shape_extent(input_of(dataset, &column)->type.shape, 0);
  dataset->sample_count = shape_extent(column.samples.type.shape, 0);
  list_push(dataset->arena, &dataset->columns, column);
  return true;
}

bool dataset_add_labels(Dataset *dataset, DataColumn column, int64_t classes, Diags *diags) {
  if (!dataset_add(dataset, column, diags)) {
    return false;
  }
  int64_t count = shape_element_count(column.samples.type.shape);
  for (int64_t i = 0; classes > 0 && i < count; i++) {
    int64_t label = element_as_integer(column.samples.type.dtype, column.samples.data, i);
    if (label < 0 || label >= classes) {
      const char *fault = string_format(
          dataset->arena, "the model has %" PRId64 " classes, so labels go from 0 to %" PRId64,
          classes, classes - 1);
      return fail_on_element(dataset, &column, i, fault, diags);
    }
  }
  return true;
}

void dataset_add_random(Dataset *dataset, const Graph *decomposed, int input, int batches,
                        uint64_t seed) {
  Type type = dataset->step->inputs.items[input]->type;
  DType held = dtype_widened(type.dtype);
  size_t bytes = (size_t)shape_element_count(type.shape) * dtype_bytes(held);
  char *values = arena_alloc(dataset->arena, (size_t)batches, bytes);
  for (int batch = 0; batch < batches; batch++) {
    input_fill_random(decomposed, input, seed + (uint64_t)batch, held,
                      values + (bytes * (size_t)batch));
  }
  dataset->batch_size = shape_extent(type.shape, 0);
  dataset->sample_count = dataset->batch_size * batches;
  Shape shape = shape_with(dataset->arena, type.shape, 0, size_of(dataset->sample_count));
  Tensor samples = {type_of(held, shape), values};
  list_push(dataset->arena, &dataset->columns, (DataColumn){.input = input, .samples = samples});
}

int64_t dataset_batch_count(const Dataset *dataset) {
  return dataset->sample_count / dataset->batch_size;
}

void dataset_shuffle(Dataset *dataset, Random *random) {
  if (!dataset->order) {
    dataset->order = NEW_ARRAY(dataset->arena, int64_t, dataset->sample_count);
  }
  for (int64_t i = 0; i < dataset->sample_count; i++) {
    int64_t place = (int64_t)(random_next(random) % (uint64_t)(i + 1));
    dataset->order[i] = dataset->order[place];
    dataset->order[place] = i;
  }
}

void dataset_fill(const Dataset *dataset, const DataColumn *column, int64_t batch, DType held,
                  void *destination) {
  DType from = column->samples.type.dtype;
  int64_t elements = shape_element_count(sample_shape(column->samples.type.shape));
  int64_t stored_bytes = elements * (dtype_bits(from) / 8);
  int64_t filled_bytes = elements * (int64_t)dtype_bytes(held);
  for (int64_t row = 0; row < dataset->batch_size; row++) {
    int64_t sample = dataset->order[(batch * dataset->batch_size) + row];
    elements_convert(from, (const char *)column->samples.data + (sample * stored_bytes), held,
                     (char *)destination + (row * filled_bytes), elements);
  }
}
