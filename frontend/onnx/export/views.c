// Writes the view primitive and its transpose. The tensor is first padded to hold all that the view
// reaches. Most views are then a Slice, a Transpose and an Expand; the rest, such as sliding
// windows, gather at offsets that a runtime calculates once, as constants.
#include "frontend/onnx/export/writer.h"

typedef struct {
  int rank, view_rank;
  Ints view; // The shape of the view.
  Ints step;
  // Of the padded tensor:
  int64_t start[MAX_RANK], extents[MAX_RANK];
  int64_t pads[2 * MAX_RANK];
} Reach;

static int64_t step_of(const Reach *reach, int axis, int view_axis) {
  return reach->view.items[view_axis] > 1 ? reach->step.items[axis * reach->view_rank + view_axis]
                                          : 0;
}

static Reach find_reach(Writer *w, const ViewAttrs *attrs, Shape whole, Shape view) {
  Reach reach = {
      .rank = whole.rank, .view_rank = view.rank, .view = extents_of(w, view), .step = attrs->step};
  for (int axis = 0; axis < whole.rank; axis++) {
    int64_t start = shape_extent(attrs->start, axis);
    int64_t low = start;
    int64_t high = start;
    for (int o = 0; o < view.rank; o++) {
      int64_t distance = step_of(&reach, axis, o) * (reach.view.items[o] - 1);
      *(distance < 0 ? &low : &high) += distance;
    }
    int64_t extent = shape_extent(whole, axis);
    int64_t before = reach.pads[axis] = low < 0 ? -low : 0;
    int64_t after = reach.pads[whole.rank + axis] = high >= extent ? high + 1 - extent : 0;
    reach.start[axis] = start + before;
    reach.extents[axis] = before + extent + after;
  }
  return reach;
}

// For each axis of the tensor, the view's axis that walks along it, or -1. False if some axis of
// either has two partners.
static bool pair_axes(const Reach *reach, int *partners) {
  bool taken[MAX_RANK] = {0};
  for (int axis = 0; axis < reach->rank; axis++) {
    partners[axis] = -1;
    for (int o = 0; o < reach->view_rank; o++) {
      if (step_of(reach, axis, o) != 0) {
        if (taken[o] || partners[axis] >= 0) {
          return false;
        }
        taken[o] = true;
        partners[axis] = o;
      }
    }
  }
  return true;
}

// Leaves the lengths of the slices in `lengths`.
static Name write_slices(Writer *w, Name x, const Reach *reach, const int *partners,
                         int64_t *lengths) {
  enum { STARTS, ENDS, AXES, STEPS, LISTS };
  int64_t lists[LISTS][MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < reach->rank; axis++) {
    int64_t step = partners[axis] < 0 ? 1 : step_of(reach, axis, partners[axis]);
    lengths[axis] = partners[axis] < 0 ? 1 : reach->view.items[partners[axis]];
    int64_t end = reach->start[axis] + step * (lengths[axis] - 1) + (step < 0 ? -1 : 1);
    if (step != 1 || lengths[axis] != reach->extents[axis]) {
      lists[STARTS][count] = reach->start[axis];
      lists[ENDS][count] = end < 0 ? INT64_MIN : end;
      lists[AXES][count] = axis;
      lists[STEPS][count++] = step;
    }
  }
  Name inputs[1 + LISTS] = {x};
  for (int i = 0; count > 0 && i < LISTS; i++) {
    inputs[1 + i] = write_ints(w, (Ints){count, lists[i]});
  }
  return count > 0 ? write_op(w, "Slice", NULL, inputs, COUNT_OF(inputs)) : x;
}

static Name write_paired(Writer *w, Name x, const Reach *reach, const int *partners) {
  int64_t lengths[MAX_RANK];
  x = write_slices(w, x, reach, partners, lengths);
  // The axes that are walked change places among themselves; the others have length 1 and stay.
  int64_t order[MAX_RANK];
  int64_t moved[MAX_RANK];
  int64_t expanded[MAX_RANK];
  for (int axis = 0; axis < reach->rank; axis++) {
    order[axis] = axis;
    moved[axis] = lengths[axis];
  }
  for (int o = 0, place = 0; o < reach->view_rank; o++) {
    expanded[o] = 1;
    for (int axis = 0; axis < reach->rank; axis++) {
      if (partners[axis] == o) {
        while (partners[place] < 0) {
          place++;
        }
        order[place] = axis;
        expanded[o] = moved[place++] = lengths[axis];
      }
    }
  }
  x = write_transpose(w, x, (Ints){reach->rank, order});
  x = write_reshape(w, x, (Ints){reach->rank, moved}, (Ints){reach->view_rank, expanded});
  return write_expand(w, x, (Ints){reach->view_rank, expanded}, reach->view);
}

static int64_t flat_offset(const Reach *reach, int view_axis) {
  int64_t offset = 0;
  for (int axis = 0; axis < reach->rank; axis++) {
    offset = offset * reach->extents[axis] +
             (view_axis < 0 ? reach->start[axis] : step_of(reach, axis, view_axis));
  }
  return offset;
}

// For each element of the view, its place in the flattened tensor.
static Name write_offsets(Writer *w, const Reach *reach) {
  Name offsets = write_number(w, DTYPE_I64, (double)flat_offset(reach, -1));
  for (int o = 0; o < reach->view_rank; o++) {
    Name positions = write_range(w, reach->view.items[o]);
    Name steps =
        WRITE(w, "Mul", NULL, positions, write_number(w, DTYPE_I64, (double)flat_offset(reach, o)));
    offsets =
        WRITE(w, "Add", NULL, WRITE(w, "Unsqueeze", NULL, offsets, write_ints(w, INTS(o))), steps);
  }
  return offsets;
}

Name write_view(Writer *w, const Node *node) {
  const ViewAttrs *attrs = node->attrs;
  DType dtype = node_result(node)->type.dtype;
  Reach reach = find_reach(w, attrs, node_input_shape(node, 0), node_shape(node));
  Name x = write_pad(w, operand_name(w, node, 0), dtype, (Ints){2 * reach.rank, reach.pads},
                     attrs->fill);
  int partners[MAX_RANK];
  if (pair_axes(&reach, partners)) {
    return write_paired(w, x, &reach, partners);
  }
  x = write_reshape(w, x, (Ints){0}, INTS(-1));
  return WRITE(w, "Gather", NULL, x, write_offsets(w, &reach));
}

Name write_unview(Writer *w, const Node *node) {
  DType dtype = node_result(node)->type.dtype;
  Reach reach = find_reach(w, node->attrs, node_shape(node), node_input_shape(node, 0));
  Ints padded = {reach.rank, reach.extents};
  Name zeros = write_reshape(w, write_full(w, dtype, padded, 0), (Ints){0}, INTS(-1));
  Name offsets = write_reshape(w, write_offsets(w, &reach), (Ints){0}, INTS(-1));
  Name updates = write_reshape(w, operand_name(w, node, 0), (Ints){0}, INTS(-1));
  Name x = WRITE(w, "ScatterElements", ATTRIBUTES(string_attribute("reduction", "add")), zeros,
                 offsets, updates);
  for (int i = 0; i < 2 * reach.rank; i++) {
    reach.pads[i] = -reach.pads[i];
  }
  return write_pad(w, write_reshape(w, x, INTS(-1), padded), dtype,
                   (Ints){2 * reach.rank, reach.pads}, 0);
}
