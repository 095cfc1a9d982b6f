// Decides where values lie. A view or reshape gets its strides when something first reads it. A
// result is written straight into the output, weight or concat that it ends up in, if that suits
// its producer; the first part to be written decides the layout of a concat.
#include "plan/cpu/planner.h"

#include "ir/op.h"
#include "passes/transform/simplify/simplify.h"

static const Placed *keep(const Planner *planner, Placed tensor) {
  return COPY_ARRAY(planner->arena, Placed, &tensor, 1);
}

Placed reordered_copy(Planner *planner, const Placed *tensor, Shape shape, AxisOrder order) {
  Placed copy = plan_ordered_tensor(planner->plan, type_of(tensor->dtype, shape), order);
  plan_copy(planner->plan, *tensor, copy);
  return copy;
}

// Its operand has a place.
static Placed place_of_layout(Planner *planner, const Node *node) {
  Placed from = *planner->places[node->inputs[0]->id];
  Shape shape = node_shape(node);
  if (node->op->primitive == PRIMITIVE_VIEW) {
    return value_is_padded_view(node_result(node)) ? lower_padded_view(planner, node_result(node))
                                                   : layout_view(&from, node->attrs, shape);
  }
  Placed result;
  if (!layout_reshape(&from, shape, &result)) {
    from =
        reordered_copy(planner, &from, node_input_shape(node, 0), order_for_reshape(&from, shape));
    layout_reshape(&from, shape, &result);
  }
  return result;
}

Placed place_of(Planner *planner, const Value *value) {
  ValueList *chain = &planner->chain;
  int bottom = chain->count;
  const Value *known = value;
  for (; !planner->places[known->id] && node_is_layout(known->node);
       known = known->node->inputs[0]) {
    list_push(planner->arena, chain, node_result(known->node));
  }
  if (!planner->places[known->id]) {
    planner->places[known->id] = keep(planner, plan_source(planner->plan, known));
  }
  while (chain->count > bottom) {
    const Value *next = chain->items[--chain->count];
    planner->places[next->id] = keep(planner, place_of_layout(planner, next->node));
  }
  return *planner->places[value->id];
}

static int concat_axis(const Node *node) {
  return (int)((const ConcatAttrs *)node->attrs)->dim;
}

// Reserves its slice for every part that goes through this concat.
static void reserve_parts(Planner *planner, const Node *concat, const Placed *whole) {
  int axis = concat_axis(concat);
  int64_t start = 0;
  for (int i = 0; i < concat->input_count; i++) {
    const Value *part = concat->inputs[i];
    int64_t length = shape_extent(part->type.shape, axis);
    if (planner->carrier[part->id] == concat && !planner->reserved[part->id]) {
      planner->reserved[part->id] = keep(planner, layout_slice(whole, axis, start, length));
    }
    start += length;
  }
}

// The order that the carrier's result would inherit from the value.
static AxisOrder carried_order(const Value *value, const Node *carrier, AxisOrder order) {
  if (carrier->op->primitive == PRIMITIVE_CONCAT) {
    return order;
  }
  Placed layout = layout_dense(value->type, order);
  bool is_free = layout_reshape(&layout, node_shape(carrier), &layout);
  return is_free ? order_of(&layout) : order_row_major(node_shape(carrier).rank);
}

// Follows the carriers to their end, allocates that if need be, and hands places back down.
static const Placed *reserved_place(Planner *planner, const Value *value, AxisOrder order) {
  ValueList *chain = &planner->chain;
  int bottom = chain->count;
  const Value *end = value;
  for (; !planner->reserved[end->id] && planner->carrier[end->id];
       end = node_result(planner->carrier[end->id])) {
    list_push(planner->arena, chain, node_result(end->node));
    order = carried_order(end, planner->carrier[end->id], order);
  }
  if (!planner->reserved[end->id] && end->node->op->primitive == PRIMITIVE_CONCAT) {
    planner->reserved[end->id] =
        keep(planner, plan_ordered_tensor(planner->plan, end->type, order));
  }
  while (chain->count > bottom) {
    const Value *next = chain->items[--chain->count];
    const Node *carrier = planner->carrier[next->id];
    const Placed *whole = planner->reserved[node_result(carrier)->id];
    Placed reshaped;
    if (whole && carrier->op->primitive == PRIMITIVE_CONCAT) {
      reserve_parts(planner, carrier, whole);
    } else if (whole && layout_reshape(whole, next->type.shape, &reshaped)) {
      planner->reserved[next->id] = keep(planner, reshaped);
    } else {
      planner->carrier[next->id] = NULL;
    }
  }
  return planner->reserved[value->id];
}

Placed place_result(Planner *planner, const Value *value, AxisOrder order) {
  const Placed *reserved = reserved_place(planner, value, order);
  int fastest = order.rank > 0 ? order.axes[order.rank - 1] : -1;
  Placed place;
  if (reserved &&
      (fastest < 0 || reserved->dims[fastest] == 1 || reserved->strides[fastest] == 1)) {
    place = *reserved;
    if (fastest >= 0) {
      place.strides[fastest] = 1;
    }
  } else {
    place = plan_ordered_tensor(planner->plan, value->type, order);
  }
  planner->places[value->id] = keep(planner, place);
  return place;
}

static void copy_unless_there(Planner *planner, const Placed *from, const Placed *to) {
  if (!layout_equal(from, to)) {
    plan_copy(planner->plan, *from, *to);
  }
}

void lower_concat(Planner *planner, const Node *node) {
  const Value *result = node_result(node);
  const Value *largest = node->inputs[0];
  for (int i = 1; i < node->input_count; i++) {
    if (shape_element_count(node_input_shape(node, i)) > shape_element_count(largest->type.shape)) {
      largest = node->inputs[i];
    }
  }
  Placed model = place_of(planner, largest);
  const Placed *whole = reserved_place(planner, result, order_of(&model));
  if (!whole) {
    whole = keep(planner, plan_ordered_tensor(planner->plan, result->type, order_of(&model)));
  }
  planner->places[result->id] = whole;
  int64_t start = 0;
  for (int i = 0; i < node->input_count; i++) {
    Placed part = place_of(planner, node->inputs[i]);
    Placed slice = layout_slice(whole, concat_axis(node), start, part.dims[concat_axis(node)]);
    copy_unless_there(planner, &part, &slice);
    start += part.dims[concat_axis(node)];
  }
}

// Later nodes choose first, so that a value lies in the largest concat that holds it.
static void find_carriers(Planner *planner) {
  const Fusion *fusion = &planner->fusion;
  for (int id = fusion->graph->nodes.count - 1; id >= 0; id--) {
    const Node *node = fusion->graph->nodes.items[id];
    const Value *result = node_result(node);
    bool leads_on = planner->reserved[result->id] || planner->carrier[result->id];
    bool carries = node->op->primitive == PRIMITIVE_CONCAT
                       ? fusion->of_node[id] != NULL
                       : node->op->primitive == PRIMITIVE_RESHAPE && leads_on;
    for (int i = 0; carries && i < node->input_count; i++) {
      const Value *part = node->inputs[i];
      if (!planner->carrier[part->id] && !planner->reserved[part->id] &&
          part->type.dtype == result->type.dtype && part->node->loop == node->loop &&
          fusion->fixed[part->id] == fusion->fixed[result->id]) {
        planner->carrier[part->id] = node;
      }
    }
  }
}

// For each value, by id, the id of the node at which its memory is last read. A read by a group
// counts as at that group's last node, or just after if it is through a view.
static int *find_last_reads(const Planner *planner) {
  const Fusion *fusion = &planner->fusion;
  const Graph *graph = fusion->graph;
  int *last = NEW_ARRAY(planner->arena, int, graph->value_count);
  for (int c = 0; c < fusion->order.count; c++) {
    const NodeList *nodes = &fusion->order.items[c]->nodes;
    for (int n = 0; n < nodes->count; n++) {
      const Node *node = nodes->items[n];
      for (int i = 0; i < node->input_count; i++) {
        const Value *operand = node->inputs[i];

        const Value *base = fusion->base[operand->id];
        bool in_step =
            node->op->primitive == PRIMITIVE_MAP && fusion->aliased[operand->id] == base &&
            shape_element_count(base->type.shape) == shape_element_count(node_shape(node));
        int at = nodes->items[nodes->count - 1]->id + !in_step;
        last[base->id] = at > last[base->id] ? at : last[base->id];
      }
    }
  }
  // An inlined node reads its operands whenever some group computes it, and a loop's slice or
  // stack shows its operand to whatever reads that.
  for (int id = 0; id < graph->nodes.count; id++) {
    const Node *node = graph->nodes.items[id];
    bool reads_late = value_is_inlined(fusion, node_result(node)) ||
                      node->op->primitive == PRIMITIVE_LOOP_SLICE ||
                      node->op->primitive == PRIMITIVE_LOOP_STACK;
    for (int i = 0; reads_late && i < node->input_count; i++) {
      last[fusion->base[node->inputs[i]->id]->id] = graph->nodes.count;
    }
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    last[fusion->base[graph->outputs.items[i].value->id]->id] = graph->nodes.count;
  }
  for (int i = 0; i < graph->assignments.count; i++) {
    last[fusion->base[graph->assignments.items[i].value->id]->id] = graph->nodes.count;
  }
  return last;
}

// By the id of a value.
static int *count_reads(Arena *arena, const Graph *graph) {
  int *reads = NEW_ARRAY(arena, int, graph->value_count);
  for (int id = 0; id < graph->nodes.count; id++) {
    for (int i = 0; i < graph->nodes.items[id]->input_count; i++) {
      reads[graph->nodes.items[id]->inputs[i]->id]++;
    }
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    reads[graph->outputs.items[i].value->id]++;
  }
  for (int i = 0; i < graph->assignments.count; i++) {
    reads[graph->assignments.items[i].value->id]++;
  }
  return reads;
}

// A weight is updated in place by a nest of maps, if nothing reads its old value afterwards, and by
// a scatter into it, if nothing else reads that value at all.
static void reserve_weights(Planner *planner) {
  const Graph *graph = planner->fusion.graph;
  if (graph->assignments.count == 0) {
    return;
  }
  const int *last_read = find_last_reads(planner), *reads = count_reads(planner->arena, graph);
  for (int i = 0; i < graph->assignments.count; i++) {
    Assignment assignment = graph->assignments.items[i];
    const Node *node = assignment.value->node;
    const FusedGroup *group = planner->fusion.of_node[node->id];
    bool maps = node->op->primitive == PRIMITIVE_MAP && group && group->kind == GROUP_NEST &&
                !group->inner &&
                last_read[assignment.weight->id] <= group->nodes.items[group->nodes.count - 1]->id;
    bool scatters = node->op->primitive == PRIMITIVE_SCATTER &&
                    node->inputs[0] == assignment.weight && reads[assignment.weight->id] == 1;
    if ((maps || scatters) && !planner->reserved[assignment.value->id] &&
        assignment.value->type.dtype == assignment.weight->type.dtype) {
      planner->reserved[assignment.value->id] =
          keep(planner, plan_source(planner->plan, assignment.weight));
    }
  }
}

void reserve_places(Planner *planner) {
  const Graph *graph = planner->fusion.graph;
  for (int i = 0; i < graph->outputs.count; i++) {
    const Value *value = graph->outputs.items[i].value;
    plan_add_output(planner->plan, plan_tensor(planner->plan, value->type));
    if (!planner->reserved[value->id] && !planner->fusion.fixed[value->id]) {
      planner->reserved[value->id] = keep(planner, planner->plan->outputs.items[i]);
    }
  }
  reserve_weights(planner);
  reserve_slots(planner);
  find_carriers(planner);
}

// Copies run in the plan's last phase, so that the steps stay in order of phase.
static void deliver(Planner *planner, const Value *value, const Placed *to) {
  Plan *plan = planner->plan;
  const Placed *known = planner->places[value->id];
  if (known && layout_equal(known, to)) {
    return;
  }
  Phase phase = plan->groups.count > 0 ? plan->groups.items[plan->groups.count - 1]->phase : 0;
  Group *group = plan_begin_group(plan, value->node);
  group->phase = phase > group->phase ? phase : group->phase;
  Placed from = place_of(planner, value);
  copy_unless_there(planner, &from, to);
}

void deliver_results(Planner *planner) {
  const Graph *graph = planner->fusion.graph;
  Plan *plan = planner->plan;
  for (int i = 0; i < graph->outputs.count; i++) {
    deliver(planner, graph->outputs.items[i].value, &plan->outputs.items[i]);
  }
  // A value that shows a weight is set aside first, since that weight may be assigned too.
  Placed *aside = NEW_ARRAY(planner->arena, Placed, graph->assignments.count);
  for (int i = 0; i < graph->assignments.count; i++) {
    const Value *value = graph->assignments.items[i].value;
    if (planner->fusion.base[value->id]->node->op->primitive == PRIMITIVE_SOURCE) {
      aside[i] = plan_tensor(plan, value->type);
      deliver(planner, value, &aside[i]);
    }
  }
  for (int i = 0; i < graph->assignments.count; i++) {
    Assignment assignment = graph->assignments.items[i];
    Placed weight = plan_source(plan, assignment.weight);
    if (aside[i].buffer) {
      plan_copy(plan, aside[i], weight);
    } else {
      deliver(planner, assignment.value, &weight);
    }
  }
}
