// A walk backwards finds the band of each value that its users read: a range along one axis. A walk
// forwards then rebuilds maps, reductions, products, views and reshapes for their bands alone.
#include "passes/transform/narrow.h"

#include "ir/ops/movement.h"
#include "ir/ops/primitives.h"
#include "passes/transform/rewrite.h"

typedef struct {
  enum { BAND_NONE, BAND_PART, BAND_WHOLE } kind;
  int axis;
  int64_t begin, end;
} Band;

static const Band whole = {.kind = BAND_WHOLE};

// A band of more than half saves too little.
static Band band_of(Shape shape, int axis, int64_t begin, int64_t end) {
  bool pays = axis >= 0 && end > begin && end - begin <= shape_extent(shape, axis) / 2;
  return pays ? (Band){BAND_PART, axis, begin, end} : whole;
}

static Band band_union(Shape shape, Band a, Band b) {
  if (a.kind == BAND_NONE) {
    return b;
  }
  if (a.kind == BAND_WHOLE || b.kind == BAND_WHOLE || a.axis != b.axis) {
    return whole;
  }
  return band_of(shape, a.axis, a.begin < b.begin ? a.begin : b.begin,
                 a.end > b.end ? a.end : b.end);
}

// The axis of the operand that an axis of a reshape's result is, or -1.
static int axis_before_reshape(const Node *node, int axis) {
  Shape x = node_input_shape(node, 0);
  int64_t leading = shape_element_count(shape_range(node_shape(node), 0, axis));
  for (int from = 0; from < x.rank; from++) {
    if (shape_extent(x, from) == shape_extent(node_shape(node), axis) &&
        shape_element_count(shape_range(x, 0, from)) == leading) {
      return from;
    }
  }
  return -1;
}

// The axis of an operand that runs with an axis of the result, or -1.
static int operand_axis(const Node *node, int index, int axis) {
  if (node->op->primitive == PRIMITIVE_RESHAPE) {
    return axis_before_reshape(node, axis);
  }
  if (node->op->primitive != PRIMITIVE_CONTRACT) {
    return axis - (node_shape(node).rank - node_input_shape(node, index).rank);
  }
  const ContractAttrs *nest = node->attrs;
  Ints loops = index == 0 ? nest->a_loops : nest->b_loops;
  int found = loops.count - 1;
  while (found >= 0 && loops.items[found] != axis) {
    found--;
  }
  return found;
}

static bool is_plain_view(const Node *node) {
  return node->op->primitive == PRIMITIVE_VIEW && !((const ViewAttrs *)node->attrs)->padded;
}

static bool can_narrow(const Node *node, Band band) {
  Primitive primitive = node->op->primitive;
  return primitive == PRIMITIVE_MAP || primitive == PRIMITIVE_REDUCE ||
         primitive == PRIMITIVE_CONTRACT || is_plain_view(node) ||
         (primitive == PRIMITIVE_RESHAPE && axis_before_reshape(node, band.axis) >= 0);
}

enum { SHARED = -1, UNREAD = -2, MIXED = -3 };

// The axis of x along which a view walks with its own axis, in step and whole.
static int axis_before_view(const Node *node, int axis) {
  const ViewAttrs *view = node->attrs;
  Shape x = node_input_shape(node, 0);
  int found = SHARED;
  for (int from = 0; from < x.rank; from++) {
    int64_t step = view->step.items[from * view->shape.rank + axis];
    bool in_step = step == 1 && found == SHARED && !view->padded &&
                   shape_extent(x, from) == shape_extent(view->shape, axis);
    found = step == 0 ? found : in_step ? from : MIXED;
  }
  return found;
}

static int axis_before(const Node *node, int index, int axis) {
  if (axis == SHARED) {
    return SHARED;
  }
  if (node->op->primitive == PRIMITIVE_VIEW) {
    return axis_before_view(node, axis);
  }
  if (!can_narrow(node, (Band){.axis = axis})) {
    return MIXED;
  }
  int from = operand_axis(node, index, axis);
  return from >= 0 && shape_extent(node_input_shape(node, index), from) > 1 ? from : SHARED;
}

bool graph_runs_along(Arena *arena, const Graph *graph, int axis, const int *input_axes) {
  int *axes = NEW_ARRAY(arena, int, graph->value_count);
  for (int id = 0; id < graph->value_count; id++) {
    axes[id] = id == graph->outputs.items[0].value->id ? axis : UNREAD;
  }
  for (int id = graph->nodes.count - 1; id >= 0; id--) {
    const Node *node = graph->nodes.items[id];
    int own = axes[node_result(node)->id];
    if (own >= 0 && node->constant) {
      return false;
    }
    for (int i = 0; own != UNREAD && i < node->input_count; i++) {
      int from = axis_before(node, i, own), *known = &axes[node->inputs[i]->id];
      if (from == MIXED || (*known != UNREAD && *known != from)) {
        return false;
      }
      *known = from;
    }
  }
  for (int i = 0; i < graph->inputs.count; i++) {
    if (axes[graph->inputs.items[i]->id] != input_axes[i]) {
      return false;
    }
  }
  return true;
}

static Shape band_shape(Arena *arena, Shape shape, Band band) {
  return band.kind == BAND_PART
             ? shape_with(arena, shape, band.axis, size_of(band.end - band.begin))
             : shape;
}

static ViewAttrs view_of_band(Arena *arena, const Node *node, Band band) {
  ViewAttrs view = *(const ViewAttrs *)node->attrs;
  for (int from = 0; band.kind == BAND_PART && from < view.start.rank; from++) {
    Wide moved = (Wide)band.begin * view.step.items[from * view.shape.rank + band.axis];
    view.start = shape_with(arena, view.start, from, size_of(view.start.dims[from].value + moved));
  }
  view.shape = band_shape(arena, view.shape, band);
  return view;
}

// The narrowest band that holds all that a view reads.
static Band band_under_view(const ViewAttrs *view, Shape x) {
  Band best = whole;
  double least_share = 1;
  for (int from = 0; from < x.rank && shape_element_count(view->shape) > 0; from++) {
    int64_t begin = shape_extent(view->start, from);
    int64_t end = begin + 1;
    for (int axis = 0; axis < view->shape.rank; axis++) {
      int64_t reach =
          view->step.items[from * view->shape.rank + axis] * (shape_extent(view->shape, axis) - 1);
      *(reach < 0 ? &begin : &end) += reach;
    }
    double share = (double)(end - begin) / (double)shape_extent(x, from);
    if (share < least_share) {
      least_share = share;
      best = band_of(x, from, begin, end);
    }
  }
  return best;
}

static Band operand_band(Arena *arena, const Node *node, int index, Band band) {
  Shape x = node_input_shape(node, index);
  if (is_plain_view(node)) {
    ViewAttrs view = view_of_band(arena, node, band);
    return band_under_view(&view, x);
  }
  return band.kind == BAND_PART
             ? band_of(x, operand_axis(node, index, band.axis), band.begin, band.end)
             : whole;
}

// The band of each value, by its id, that is computed. Null if no arithmetic is saved.
static const Band *find_bands(Arena *arena, const Graph *graph) {
  Band *bands = NEW_ARRAY(arena, Band, graph->value_count);
  for (int i = 0; i < graph->outputs.count; i++) {
    bands[graph->outputs.items[i].value->id] = whole;
  }
  for (int i = 0; i < graph->assignments.count; i++) {
    bands[graph->assignments.items[i].value->id] = whole;
  }
  bool saves = false;
  for (int id = graph->nodes.count - 1; id >= 0; id--) {
    const Node *node = graph->nodes.items[id];
    Band *band = &bands[node_result(node)->id];
    if (node->op->primitive == PRIMITIVE_SOURCE ||
        (band->kind == BAND_PART && !can_narrow(node, *band))) {
      *band = whole;
    }
    saves = saves || (band->kind == BAND_PART && !node->op->is_movement);
    for (int i = 0; band->kind != BAND_NONE && i < node->input_count; i++) {
      Band *operand = &bands[node->inputs[i]->id];
      *operand =
          band_union(node_input_shape(node, i), *operand, operand_band(arena, node, i, *band));
    }
  }
  return saves ? bands : NULL;
}

static Value *rebuild_view(Rewriter *rewriter, const Band *bands, const Node *node) {
  Builder *b = &rewriter->builder;
  ViewAttrs view = view_of_band(b->arena, node, bands[node_result(node)->id]);
  Band held = bands[node->inputs[0]->id];
  if (held.kind == BAND_PART) {
    view.start = shape_with(b->arena, view.start, held.axis,
                            size_of(view.start.dims[held.axis].value - held.begin));
  }
  return ir_view(b, rewriter_value(rewriter, node->inputs[0]), &view);
}

static Value *rebuild_band(Rewriter *rewriter, const Band *bands, const Node *node) {
  Builder *b = &rewriter->builder;
  Band band = bands[node_result(node)->id];
  Value *operands[3] = {0};
  for (int i = 0; i < node->input_count; i++) {
    operands[i] = rewriter_value(rewriter, node->inputs[i]);
    Band wanted = operand_band(b->arena, node, i, band);
    if (wanted.kind == BAND_PART) {
      Walk walk = walk_whole(operands[i]->type.shape);
      walk.start[wanted.axis] = size_of(wanted.begin - bands[node->inputs[i]->id].begin);
      walk.axes[wanted.axis].length = size_of(wanted.end - wanted.begin);
      operands[i] = ir_walk(b, operands[i], &walk);
    }
  }
  if (node->op->primitive == PRIMITIVE_RESHAPE) {
    return ir_reshape(b, operands[0], band_shape(b->arena, node_shape(node), band));
  }
  if (node->op->primitive == PRIMITIVE_CONTRACT) {
    ContractAttrs nest = *(const ContractAttrs *)node->attrs;
    nest.loops = band_shape(b->arena, nest.loops, band);
    return ir_apply(b, node->op, &nest, operands[0], operands[1]);
  }
  return node_result(ir_node(b, node->op, node->attrs, operands, node->input_count));
}

const Graph *graph_narrow(Arena *arena, const Graph *graph, Diags *diags, const Limits *limits) {
  const Band *bands = find_bands(arena, graph);
  if (!bands) {
    return graph;
  }
  Rewriter rewriter = rewriter_new(arena, graph, diags, limits);
  Cut *cuts = NEW_ARRAY(arena, Cut, graph->value_count);
  rewriter.builder.graph->lineage.cuts = cuts;
  for (int id = 0; id < graph->nodes.count && !rewriter.builder.failed; id++) {
    const Node *node = graph->nodes.items[id];
    Band band = bands[node_result(node)->id];
    cuts[node_result(node)->id] = (Cut){band.axis, band.begin};
    builder_work_for(&rewriter.builder, node);
    if (band.kind != BAND_NONE && is_plain_view(node)) {
      rewriter_replace(&rewriter, node_result(node), rebuild_view(&rewriter, bands, node));
    } else if (band.kind == BAND_PART) {
      rewriter_replace(&rewriter, node_result(node), rebuild_band(&rewriter, bands, node));
    } else if (band.kind == BAND_WHOLE) {
      rewriter_copy(&rewriter, node);
    }
  }
  return rewriter_finish(&rewriter);
}
