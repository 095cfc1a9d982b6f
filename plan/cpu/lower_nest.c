// Turns a group of maps, reductions, gathers and scatters into a loop nest. Its results lie in
// the order of its largest operand.
#include "plan/cpu/planner.h"

#include "ir/op.h"
#include "passes/transform/simplify/simplify.h"
#include "plan/fusion/terms.h"

#include <string.h>

typedef struct {
  Planner *planner;
  const FusedGroup *group;
  NestDraft draft;
  Placed leader; // The strides, along the nest's axes, that results follow.
  int64_t leader_elements;
} Lowering;

// The shape over which a node loops, and the nest's axes that its longer axes are.
typedef struct {
  Shape shape;
  AxisSet axes;
} Domain;

static Terms terms_of(Lowering *lowering) {
  return (Terms){lowering->draft.nest.terms, &lowering->draft.nest.term_count};
}

static void steps_in_nest(Domain domain, const int64_t *steps, int64_t *result) {
  memset(result, 0, MAX_RANK * sizeof *result);
  AxisSet left = domain.axes;
  for (int axis = 0; axis < domain.shape.rank; axis++) {
    if (shape_extent(domain.shape, axis) != 1) {
      result[__builtin_ctz(left)] = steps[axis];
      left &= left - 1;
    }
  }
}

static Access *add_access(Lowering *lowering, Domain domain, const Placed *tensor) {
  Placed along = *tensor;
  steps_in_nest(domain, tensor->strides, along.strides);
  return draft_add_access(&lowering->draft, &along);
}

// Offers a tensor with the domain's rank as the one whose order the results follow.
static void offer_leader(Lowering *lowering, Domain domain, const Placed *tensor) {
  int64_t elements = 1;
  for (int axis = 0; axis < domain.shape.rank; axis++) {
    elements *= tensor->strides[axis] != 0 ? shape_extent(domain.shape, axis) : 1;
  }
  if (elements > lowering->leader_elements) {
    lowering->leader_elements = elements;
    steps_in_nest(domain, tensor->strides, lowering->leader.strides);
  }
}

// An access to x through a view with the shape y, which broadcasts to the domain.
static Access *add_view_access(Lowering *lowering, Domain domain, const Placed *x,
                               const ViewAttrs *view, Shape x_shape, Shape y_shape) {
  Placed y = layout_view(x, view, y_shape);
  y = layout_broadcast(&y, domain.shape);
  offer_leader(lowering, domain, &y);
  int64_t start = y.offset - x->offset;
  y.offset = x->offset;
  Access *access = add_access(lowering, domain, &y);
  lowering->draft.nest.forms[access->form].start = start;

  AxisSet bounded = view_bounded_axes(view, x_shape, y_shape);
  for (int axis = 0; axis < x->rank; axis++) {
    if (axis_in(bounded, axis)) {
      Placed coordinate = {.rank = x->rank};
      coordinate.strides[axis] = 1;
      coordinate = layout_view(&coordinate, view, y_shape);
      coordinate = layout_broadcast(&coordinate, domain.shape);
      Form bound = {.start = coordinate.offset, .limit = x->dims[axis]};
      steps_in_nest(domain, coordinate.strides, bound.steps);
      draft_add_bound(&lowering->draft, access, bound);
    }
  }
  return access;
}

static int load_padded(Lowering *lowering, Domain domain, const Node *view, const Placed *x) {
  const ViewAttrs *attrs = view->attrs;
  int fill = terms_add(terms_of(lowering), term_number(x->dtype, attrs->fill));
  Access *access =
      add_view_access(lowering, domain, x, attrs, node_input_shape(view, 0), node_shape(view));
  access->fill = fill;
  return draft_load(&lowering->draft, access);
}

// An earlier load of the same elements, or else a new one.
static int load(Lowering *lowering, Domain domain, const Placed *tensor) {
  NestDraft *draft = &lowering->draft;
  Argument argument = argument_read(*tensor);
  int64_t steps[MAX_RANK];
  steps_in_nest(domain, tensor->strides, steps);
  for (int i = 0; i < draft->nest.access_count; i++) {
    const Access *access = &draft->nest.accesses[i];
    const Argument *other = &draft->arguments[access->argument];
    const Form *form = &draft->nest.forms[access->form];
    if (other->buffer == argument.buffer && other->byte_offset == argument.byte_offset &&
        access->bound_count == 0 && access->index == NO_TERM && form->start == 0 &&
        memcmp(form->steps, steps, sizeof steps) == 0) {
      return draft_load(draft, access);
    }
  }
  offer_leader(lowering, domain, tensor);
  return draft_load(draft, add_access(lowering, domain, tensor));
}

typedef struct {
  Lowering *lowering;
  Domain domain;
} Loader;

static int load_broadcast(void *context, Placed tensor) {
  const Loader *loader = context;
  tensor = layout_broadcast(&tensor, loader->domain.shape);
  return load(loader->lowering, loader->domain, &tensor);
}

static int operand_term(Lowering *lowering, Domain domain, const Value *operand) {
  Planner *planner = lowering->planner;
  const Value *root = planner->fusion.aliased[operand->id];
  if (planner->fusion.of_node[root->node->id] == lowering->group) {
    return planner->terms[root->id];
  }
  if (value_is_padded_view(operand) && !planner->places[operand->id]) {
    Placed x = place_of(planner, operand->node->inputs[0]);
    return load_padded(lowering, domain, operand->node, &x);
  }
  Reader reader = {terms_of(lowering), load_broadcast, &(Loader){lowering, domain}};
  return read_value(planner, &reader, operand);
}

// An access to `table` at the index that is operand 1 of a gather or a scatter.
static Access *add_indexed_access(Lowering *lowering, Domain domain, const Node *node,
                                  Placed table) {
  int64_t axis = ((const IndexAttrs *)node->attrs)->dim;
  int index = operand_term(lowering, domain, node->inputs[1]);
  index = terms_convert(terms_of(lowering), index, DTYPE_I64);
  offer_leader(lowering, domain, &table);
  int64_t stride = table.strides[axis];
  table.strides[axis] = 0;
  Access *access = add_access(lowering, domain, &table);
  access->index = index;
  access->index_stride = stride;
  access->index_limit = table.dims[axis];
  return access;
}

static ScalarOp combining_scalar(Combine combine) {
  static const ScalarOp scalars[] = {
      [COMBINE_SUM] = SCALAR_ADD, [COMBINE_PRODUCT] = SCALAR_MUL,  [COMBINE_MAX] = SCALAR_MAX,
      [COMBINE_MIN] = SCALAR_MIN, [COMBINE_REPLACE] = SCALAR_CAST,
  };
  return scalars[combine];
}

static AxisOrder leader_order(const Lowering *lowering, Domain domain) {
  Placed model = layout_dense((Type){.shape = domain.shape}, order_row_major(domain.shape.rank));
  AxisSet left = domain.axes;
  for (int axis = 0; axis < model.rank; axis++) {
    if (model.dims[axis] != 1) {
      model.strides[axis] = lowering->leader.strides[__builtin_ctz(left)];
      left &= left - 1;
    }
  }
  return order_of(&model);
}

static void add_scatter(Lowering *lowering, Domain domain, const Node *node) {
  Planner *planner = lowering->planner;
  int updates = operand_term(lowering, domain, node->inputs[2]);
  Placed x = place_of(planner, node->inputs[0]);
  bool is_blank = value_is_uniform(node->inputs[0], NULL);
  AxisOrder order = is_blank ? leader_order(lowering, domain) : order_of(&x);
  Placed result = place_result(planner, node_result(node), order);
  if (!layout_equal(&x, &result)) {
    plan_copy(planner->plan, x, result);
  }
  updates = terms_convert(terms_of(lowering), updates, result.dtype);
  draft_store(&lowering->draft, add_indexed_access(lowering, domain, node, result), updates,
              combining_scalar(((const IndexAttrs *)node->attrs)->combine));
}

// Each axis of x goes where the slowest of the axes of y that move along it is.
static AxisOrder unview_order(const Node *node, AxisOrder y_order) {
  const ViewAttrs *view = node->attrs;
  Shape y = node_input_shape(node, 0);
  Placed model = layout_dense(node_result(node)->type, order_row_major(view->start.rank));
  for (int from = 0; from < model.rank; from++) {
    model.strides[from] = 0;
    for (int i = y.rank - 1; i >= 0; i--) {
      int axis = y_order.axes[i];
      if (view->step.items[from * y.rank + axis] != 0 && shape_extent(y, axis) > 1) {
        model.strides[from] = y.rank - i;
      }
    }
  }
  return order_of(&model);
}

static void add_unview(Lowering *lowering, Domain domain, const Node *node) {
  const ViewAttrs *view = node->attrs;
  int term = operand_term(lowering, domain, node->inputs[0]);
  Placed result = place_result(lowering->planner, node_result(node),
                               unview_order(node, leader_order(lowering, domain)));
  plan_fill(lowering->planner->plan, result, 0);
  Access *access = add_view_access(lowering, domain, &result, view, node_shape(node), domain.shape);
  draft_store(&lowering->draft, access, term, view->overlaps ? SCALAR_ADD : SCALAR_CAST);
}

// NO_TERM for a node that stores its own result.
static int add_node(Lowering *lowering, const Node *node) {
  Planner *planner = lowering->planner;
  Domain domain = {node_domain(node), (1U << lowering->group->rank) - 1};
  switch (node->op->primitive) {
  case PRIMITIVE_MAP: {
    domain.axes = planner->fusion.axes[node_result(node)->id];
    int operands[3];
    for (int i = 0; i < node->input_count; i++) {
      operands[i] = operand_term(lowering, domain, node->inputs[i]);
    }
    return terms_add_map(terms_of(lowering), node, operands);
  }
  case PRIMITIVE_REDUCE: {
    DType dtype = node_result(node)->type.dtype;
    int term = operand_term(lowering, domain, node->inputs[0]);
    Term reduction = {.kind = TERM_REDUCTION,
                      .dtype = dtype,
                      .scalar = combining_scalar(((const ReduceAttrs *)node->attrs)->combine),
                      .arguments = {terms_convert(terms_of(lowering), term, dtype)}};
    return terms_add(terms_of(lowering), reduction);
  }
  case PRIMITIVE_GATHER: {
    Placed table = place_of(planner, node->inputs[0]);
    return draft_load(&lowering->draft, add_indexed_access(lowering, domain, node, table));
  }
  case PRIMITIVE_SCATTER:
    add_scatter(lowering, domain, node);
    return NO_TERM;
  default:
    add_unview(lowering, domain, node);
    return NO_TERM;
  }
}

static Placed store(Lowering *lowering, const Value *value, AxisSet axes, int term) {
  Domain domain = {value->type.shape, axes};
  Placed place = place_result(lowering->planner, value, leader_order(lowering, domain));
  draft_store(&lowering->draft, add_access(lowering, domain, &place), term, SCALAR_CAST);
  return place;
}

static void begin(Lowering *lowering, Planner *planner, const FusedGroup *group) {
  lowering->planner = planner;
  lowering->group = group;
  lowering->leader = (Placed){0};
  lowering->leader_elements = 0;
  draft_begin(&lowering->draft, group->rank, group->extents, group->inner);
}

static const char *nest_name(const FusedGroup *group) {
  const char *name = "map";
  for (int i = 0; i < group->nodes.count; i++) {
    const OpDef *op = group->nodes.items[i]->op;
    name = op->primitive == PRIMITIVE_MAP ? name : op->name;
  }
  return name;
}

void lower_nest(Planner *planner, const FusedGroup *group) {
  Lowering lowering;
  begin(&lowering, planner, group);
  for (int i = 0; i < group->nodes.count; i++) {
    const Node *node = group->nodes.items[i];
    planner->terms[node_result(node)->id] = add_node(&lowering, node);
  }
  for (int i = 0; i < group->nodes.count; i++) {
    const Value *value = node_result(group->nodes.items[i]);
    if (planner->fusion.escapes[value->id] && !planner->places[value->id]) {
      store(&lowering, value, planner->fusion.axes[value->id], planner->terms[value->id]);
    }
  }
  draft_finish(&lowering.draft, planner->plan, nest_name(group));
}

Placed lower_padded_view(Planner *planner, const Value *view) {
  FusedGroup group = {0};
  group.rank = shape_squeezed(view->type.shape, group.extents);
  Domain domain = {view->type.shape, (1U << group.rank) - 1};
  Lowering lowering;
  begin(&lowering, planner, &group);
  int term = load_padded(&lowering, domain, view->node, planner->places[view->node->inputs[0]->id]);
  Placed place = store(&lowering, view, domain.axes, term);
  draft_finish(&lowering.draft, planner->plan, "pad");
  return place;
}
