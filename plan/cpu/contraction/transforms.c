// The transforms between patches and points: their geometry, their work and their steps.
#include "plan/cpu/contraction/algorithms.h"

static Axis source_axis(const Placed *source, int axis) {
  return (Axis){.count = source->dims[axis], .strides = {[SLOT_A] = source->strides[axis]}};
}

Transform image_transform(const Placed *image, const Placed *map, const Scheme *scheme) {
  return (Transform){
      .images = source_axis(image, 0),
      .channels = source_axis(image, 1),
      .down = {source_axis(image, 2), divide_up(map->dims[2], scheme->step[0]),
               scheme->step[0] * scheme->stride[0], scheme->before[0], scheme->down.input},
      .across = {source_axis(image, 3), divide_up(map->dims[3], scheme->step[1]),
                 scheme->step[1] * scheme->stride[1], scheme->before[1], scheme->across.input},
      .quadrants = scheme->quadrants};
}

static PatchAxis result_patches(Axis pixels, int64_t step, const Matrix *matrix) {
  return (PatchAxis){pixels, divide_up(pixels.count, step), step, .matrix = *matrix};
}

Collection result_collection(const Operands *operands, const Scheme *scheme) {
  Transform transform = {
      .images = result_axis(operands, 0),
      .channels = result_axis(operands, 1),
      .down = result_patches(result_axis(operands, 2), scheme->step[0], &scheme->down.output),
      .across = result_patches(result_axis(operands, 3), scheme->step[1], &scheme->across.output),
      .quadrants = scheme->quadrants};
  return (Collection){transform, *operands->epilogue};
}

// An odd number of cache lines, so that streams this far apart fall into different sets.
static int64_t staggered(int64_t floats) {
  return (divide_up(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

void lay_out_points(Transform *transform, int64_t patches, int64_t channels) {
  transform->group = transform_patches(transform);
  transform->patch_stride =
      channels >= 8 * (int64_t)LINE_FLOATS ? staggered(channels) : round_up(channels, LINE_FLOATS);
  transform->point_stride = staggered(patches * transform->patch_stride);
}

// About one operation for each factor, since mirrored lines share their halves.
static double matrix_flops(const Matrix *matrix) {
  double flops = 0;
  for (int row = 0; row < matrix->rows; row++) {
    for (int column = 0; column < matrix->columns; column++) {
      flops += matrix->at[row][column] != 0;
    }
  }
  return flops - (double)matrix->rows;
}

double transform_flops(const Transform *transform) {
  const Matrix *down = &transform->down.matrix, *across = &transform->across.matrix;
  return (double)transform_patches(transform) * (double)transform->channels.count *
         (matrix_flops(across) * (double)down->columns + matrix_flops(down) * (double)across->rows);
}

Placed add_spread_step(Plan *plan, const Transform *transform, Placed source, const char *name) {
  int64_t floats = transform_points(transform) * transform->point_stride *
                   (transform_patches(transform) / transform->group);
  Placed points = new_floats(plan, floats);
  Kernel kernel = {.kind = CONTRACTION_SPREAD,
                   .name = name,
                   .spec = transform,
                   .spec_size = sizeof *transform,
                   .task_count = transform_patches(transform)};
  Work work = {.flops = transform_flops(transform),
               .bytes = ((double)placed_elements(&source) + (double)floats) * sizeof(float)};
  add_contraction_step(plan, kernel,
                       &(Operands){.slots = {[SLOT_A] = source, [SLOT_RESULT] = points}}, work);
  return points;
}

void add_collect_step(Plan *plan, const Collection *collection, const Operands *operands) {
  Kernel kernel = {.kind = CONTRACTION_COLLECT,
                   .name = "collect",
                   .mixes = MIXES_NEAR_PIXELS,
                   .spec = collection,
                   .spec_size = sizeof *collection,
                   .task_count = transform_patches(&collection->transform)};
  Work work = {.flops = transform_flops(&collection->transform),
               .bytes = (double)placed_elements(&operands->slots[SLOT_A]) * sizeof(float) +
                        result_bytes(operands)};
  add_contraction_step(plan, kernel, operands, work);
}
