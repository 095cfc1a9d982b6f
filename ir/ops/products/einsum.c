// einsum. Each operand is first viewed with one axis per label, which takes diagonals and drops
// broadcast axes. A lone operand is then summed; several are contracted in pairs.
#include "ir/ops/einsum.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/primitives.h"
#include "ir/ops/products.h"
#include "ir/ops/reductions.h"

static Shape labels_shape(Arena *arena, const Einsum *einsum, Ints labels) {
  Size *dims = NEW_ARRAY(arena, Size, labels.count);
  for (int i = 0; i < labels.count; i++) {
    dims[i] = einsum->sizes[labels.items[i]];
  }
  return (Shape){labels.count, dims};
}

static bool einsum_infer(Builder *b, Node *node) {
  EinsumAttrs *attrs = node->attrs;
  if (!limit_check(b->limits, LIMIT_EINSUM_OPERANDS, node->input_count, b->diags, b->span)) {
    b->failed = true;
    return false;
  }
  Einsum *einsum = NEW(b->arena, Einsum);
  DType dtype;
  if (!einsum_parse(b, node, attrs->equation, einsum) ||
      !infer_product_dtype(b, node, node->input_count, &dtype)) {
    return false;
  }
  if (node->input_count > EINSUM_SEARCH_LIMIT) {
    diag_note(b->diags, b->span,
              "this einsum has %d operands, more than %d, so its order is greedy and may not be "
              "the cheapest",
              node->input_count, EINSUM_SEARCH_LIMIT);
  }
  einsum_choose_order(b->arena, einsum);
  attrs->parsed = einsum;
  return ir_add_result(b, node, dtype, labels_shape(b->arena, einsum, einsum->output));
}

static Cost einsum_cost(Calc *calc, const Node *node) {
  const Einsum *einsum = ((const EinsumAttrs *)node->attrs)->parsed;
  if (einsum->operand_count == 1) {
    Size outputs = shape_elements(calc, node_shape(node));
    Size terms = einsum_volume(calc, einsum, einsum->terms[0] & ~labels_of(einsum->output));
    Size additions = size_max(calc, size_plus(calc, terms, -1), size_of(0));
    return (Cost){.flops = size_mul(calc, outputs, additions)};
  }
  Size macs = size_of(0);
  for (int i = 0; i < einsum->operand_count - 1; i++) {
    EinsumStep step = einsum->steps[i];
    Size volume = einsum_volume(calc, einsum, einsum->terms[step.left] | einsum->terms[step.right]);
    macs = i == 0 ? volume : size_add(calc, macs, volume);
  }
  return contraction_cost(calc, node, macs, NULL);
}

// Distinct labels, in an order.
typedef struct {
  int64_t items[LABEL_COUNT];
  int count;
} Axes;

typedef struct {
  Value *value;
  Axes axes;
} Factor;

static Ints axes_labels(const Axes *axes) {
  return (Ints){axes->count, axes->items};
}

static int axis_of(const Axes *axes, int64_t label) {
  for (int axis = 0; axis < axes->count; axis++) {
    if (axes->items[axis] == label) {
      return axis;
    }
  }
  return -1;
}

// Appends those of `labels` that are wanted and not yet there.
static void append_axes(Axes *axes, Ints labels, Labels wanted) {
  for (int i = 0; i < labels.count; i++) {
    if ((wanted & label_bit(labels.items[i])) && axis_of(axes, labels.items[i]) < 0) {
      axes->items[axes->count++] = labels.items[i];
    }
  }
}

// Views an operand with the labels of `leading` first, then its others.
static Factor view_operand(Builder *b, const Node *node, int operand, Ints leading) {
  const Einsum *einsum = ((const EinsumAttrs *)node->attrs)->parsed;
  Ints subscripts = einsum->subscripts[operand];
  Factor term = {.value = ir_cast(b, node->inputs[operand], node_result(node)->type.dtype)};
  append_axes(&term.axes, leading, einsum->terms[operand]);
  append_axes(&term.axes, subscripts, einsum->terms[operand]);

  int rank = term.axes.count;
  int64_t *steps = NEW_ARRAY(b->arena, int64_t, subscripts.count * rank);
  bool unchanged = rank == subscripts.count;
  for (int axis = 0; axis < subscripts.count; axis++) {
    int place = axis_of(&term.axes, subscripts.items[axis]);
    unchanged = unchanged && place == axis;
    if (place >= 0) {
      steps[axis * rank + place] = 1;
    }
  }
  if (!unchanged) {
    ViewAttrs view = {.shape = labels_shape(b->arena, einsum, axes_labels(&term.axes)),
                      .start = {subscripts.count, NEW_ARRAY(b->arena, Size, subscripts.count)},
                      .step = {subscripts.count * rank, steps}};
    term.value = ir_view(b, term.value, &view);
  }
  return term;
}

static Value *sum_lone_operand(Builder *b, const Node *node, const Einsum *einsum) {
  Factor term = view_operand(b, node, 0, einsum->output);
  int64_t summed[LABEL_COUNT];
  int count = 0;
  for (int axis = einsum->output.count; axis < term.axes.count; axis++) {
    summed[count++] = axis;
  }
  if (count == 0) {
    return term.value;
  }
  Value *sum = ir_sum(b, term.value, (Ints){count, summed}, false);
  return ir_cast(b, sum, node_result(node)->type.dtype);
}

static Ints loops_of(Arena *arena, const Factor *term, const Axes *loops) {
  int64_t *places = NEW_ARRAY(arena, int64_t, term->axes.count);
  for (int axis = 0; axis < term->axes.count; axis++) {
    places[axis] = axis_of(loops, term->axes.items[axis]);
  }
  return (Ints){term->axes.count, places};
}

static Value *contract_terms(Builder *b, const Einsum *einsum, const Factor *left,
                             const Factor *right, const Axes *result) {
  Axes loops = *result;
  append_axes(&loops, axes_labels(&left->axes), ~(Labels)0);
  append_axes(&loops, axes_labels(&right->axes), ~(Labels)0);
  ContractAttrs nest = {.loops = labels_shape(b->arena, einsum, axes_labels(&loops)),
                        .result_rank = result->count,
                        .a_loops = loops_of(b->arena, left, &loops),
                        .b_loops = loops_of(b->arena, right, &loops)};
  return ir_contract(b, &nest, left->value, right->value);
}

static void einsum_decompose(Builder *b, const Node *node, Value **results) {
  const Einsum *einsum = ((const EinsumAttrs *)node->attrs)->parsed;
  int count = einsum->operand_count;
  if (count == 1) {
    results[0] = sum_lone_operand(b, node, einsum);
    return;
  }
  int last = 2 * count - 2;
  Factor *terms = NEW_ARRAY(b->arena, Factor, last + 1);
  for (int i = 0; i < count; i++) {
    terms[i] = view_operand(b, node, i, (Ints){0});
  }
  append_axes(&terms[last].axes, einsum->output, ~(Labels)0);
  for (int i = count; i <= last; i++) {
    const Factor *left = &terms[einsum->steps[i - count].left];
    const Factor *right = &terms[einsum->steps[i - count].right];
    append_axes(&terms[i].axes, axes_labels(&left->axes), einsum->terms[i]);
    append_axes(&terms[i].axes, axes_labels(&right->axes), einsum->terms[i]);
    terms[i].value = contract_terms(b, einsum, left, right, &terms[i].axes);
  }
  results[0] = terms[last].value;
}

const OpDef op_einsum = {
    .name = "einsum",
    .summary =
        "Sums of products in Einstein's notation, multiplied in pairs in the cheapest order.",
    .params = PARAMS(ATTRIBUTE(EinsumAttrs, equation, PARAM_STRING),
                     {.name = "operands", .kind = PARAM_REST}),
    .attrs_size = sizeof(EinsumAttrs),
    .infer = einsum_infer,
    .cost = einsum_cost,
    .decompose = einsum_decompose,
};

Value *ir_einsum(Builder *b, const char *equation, Value *const *operands, int count) {
  return node_result(ir_node(b, &op_einsum, &(EinsumAttrs){.equation = equation}, operands, count));
}
