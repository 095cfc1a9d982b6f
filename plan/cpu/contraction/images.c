// Brings an image into the layout that a convolution wants, and surrounds it with zeros.
#include "plan/cpu/contraction/algorithms.h"

static void layout_order(int rank, ImageLayout layout, int *order) {
  for (int i = 0; i < rank; i++) {
    order[i] = layout == LAYOUT_PLANAR || i == 0 ? i : i + 1 < rank ? i + 1 : 1;
  }
}

Placed image_in_layout(Plan *plan, Placed image, ImageLayout layout) {
  int inner = layout == LAYOUT_PLANAR ? image.rank - 1 : 1;
  if (image.dims[inner] == 1 || placed_elements(&image) == 0) {
    image.strides[inner] = 1;
  }
  if (image.strides[inner] == 1) {
    return image;
  }
  int order[MAX_RANK];
  layout_order(image.rank, layout, order);
  Placed copy = new_ordered(plan, &image, order);
  plan_copy(plan, image, copy);
  return copy;
}

static void add_pad_step(Plan *plan, Placed image, Placed padded, const int64_t *before,
                         const int *order) {
  Pad pad = {.run_inside = 1, .run_length = 1};
  int outer = image.rank;
  // The run takes in axes for as long as they are adjacent and it has no zeros of its own.
  while (outer > 1 && pad.run_inside == pad.run_length &&
         image.strides[order[outer - 1]] == pad.run_length) {
    int axis = order[--outer];
    pad.run_before = before[axis] * pad.run_length;
    pad.run_inside *= image.dims[axis];
    pad.run_length *= padded.dims[axis];
  }
  for (; pad.runs.rank < outer; pad.runs.rank++) {
    int axis = order[pad.runs.rank];
    pad.runs.axes[pad.runs.rank] =
        (Axis){.count = padded.dims[axis],
               .strides = {[SLOT_A] = image.strides[axis], [SLOT_RESULT] = padded.strides[axis]}};
    pad.before[pad.runs.rank] = before[axis];
    pad.inside[pad.runs.rank] = image.dims[axis];
  }
  Kernel kernel = {.kind = CONTRACTION_PAD,
                   .name = "pad",
                   .spec = &pad,
                   .spec_size = sizeof pad,
                   .task_count = axes_steps(&pad.runs)};
  double elements = (double)placed_elements(&image) + (double)placed_elements(&padded);
  add_contraction_step(plan, kernel,
                       &(Operands){.slots = {[SLOT_A] = image, [SLOT_RESULT] = padded}},
                       (Work){.bytes = elements * sizeof(float)});
}

Placed padded_image(Plan *plan, const Convolution *convolution, const Placed *filter,
                    const Placed *map, ImageLayout layout) {
  Placed image = image_in_layout(plan, convolution->operands.slots[SLOT_A], layout);
  if (placed_elements(filter) == 0 || placed_elements(map) == 0) {
    return image;
  }
  Placed reached = image;
  int64_t before[MAX_RANK] = {0};
  for (int i = 0; i < convolution->spatial_rank; i++) {
    int axis = 2 + i;
    int64_t span = (map->dims[axis] - 1) * convolution->stride[i] +
                   (filter->dims[axis] - 1) * convolution->dilation[i] + 1;
    int64_t skipped = larger(-convolution->before[i], 0);
    before[axis] = smaller(larger(convolution->before[i], 0), span);
    slice_axis(&image, axis, skipped,
               larger(smaller(image.dims[axis] - skipped, span - before[axis]), 0), 1);
    reached.dims[axis] = span;
  }
  if (placed_elements(&reached) == placed_elements(&image)) {
    return image;
  }
  int order[MAX_RANK];
  layout_order(image.rank, layout, order);
  Placed padded = new_ordered(plan, &reached, order);
  add_pad_step(plan, image, padded, before, order);
  return padded;
}
