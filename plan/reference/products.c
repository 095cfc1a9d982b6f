// Contractions and convolutions as one kernel, `sums += a · b`, between copies:
//
//   1. An operand is copied if it must be padded with zeros, or turned to suit the vector loop.
//   2. The sums start as zeros, in f64 or i64, and uncropped if the windows reach past the result.
//   3. They are converted into the result.
//
// So that kernel tests no bounds, and executes exactly the multiply-adds of the definition.
#include "plan/reference/loops.h"

#include "plan/target.h"

#include <math.h>

enum { RESULT, FACTOR_COUNT = 3, NO_AXIS = -1, UNSUITED = -2 };

// A tensor, and where the loops are on each of its axes.
typedef struct {
  Placed tensor;
  Track positions[MAX_RANK];
} Factor;

typedef struct {
  int loop_count;
  int64_t extents[MAX_LOOPS];
  Factor factors[FACTOR_COUNT]; // The result, then the operands.
} Product;

static int add_loop(Product *product, int64_t extent) {
  product->extents[product->loop_count] = extent;
  return product->loop_count++;
}

static void describe_contraction(Product *product, const ContractAttrs *attrs) {
  for (int loop = 0; loop < attrs->loops.rank; loop++) {
    add_loop(product, shape_extent(attrs->loops, loop));
  }
  for (int axis = 0; axis < attrs->result_rank; axis++) {
    product->factors[RESULT].positions[axis].steps[axis] = 1;
  }
  const Ints loops[] = {attrs->a_loops, attrs->b_loops};
  for (int i = 0; i < COUNT_OF(loops); i++) {
    for (int axis = 0; axis < loops[i].count; axis++) {
      if (loops[i].items[axis] >= 0) {
        product->factors[1 + i].positions[axis].steps[loops[i].items[axis]] = 1;
      }
    }
  }
}

// Splits a channel axis in two, walked by the loop over groups and a loop within one.
static void split_groups(Factor *factor, int axis, int64_t groups, int group_loop, int inner_loop) {
  Placed *tensor = &factor->tensor;
  for (int later = tensor->rank++; later > axis; later--) {
    tensor->dims[later] = tensor->dims[later - 1];
    tensor->strides[later] = tensor->strides[later - 1];
  }
  tensor->dims[axis] = groups;
  tensor->dims[axis + 1] /= groups;
  tensor->strides[axis] *= tensor->dims[axis + 1];
  factor->positions[axis].steps[group_loop] = 1;
  factor->positions[axis + 1].steps[inner_loop] = 1;
}

static void describe_convolution(Product *product, const ConvolveAttrs *attrs, Factor *x, Factor *w,
                                 Factor *y) {
  int sample = add_loop(product, x->tensor.dims[0]);
  int group = add_loop(product, attrs->groups);
  int output = add_loop(product, w->tensor.dims[0] / attrs->groups);
  int input = add_loop(product, w->tensor.dims[1]);
  split_groups(x, 1, attrs->groups, group, input);
  split_groups(y, 1, attrs->groups, group, output);
  split_groups(w, 0, attrs->groups, group, output);
  x->positions[0].steps[sample] = y->positions[0].steps[sample] = 1;
  w->positions[2].steps[input] = 1;
  for (int i = 0, axis = 3; axis < x->tensor.rank; i++, axis++) {
    int position = add_loop(product, y->tensor.dims[axis]);
    int tap = add_loop(product, w->tensor.dims[axis]);
    y->positions[axis].steps[position] = w->positions[axis].steps[tap] = 1;
    x->positions[axis].start = -shape_extent(attrs->before, i);
    x->positions[axis].steps[position] = attrs->stride.items[i];
    x->positions[axis].steps[tap] = attrs->dilation.items[i];
  }
}

// The axis that the loop walks element by element.
static int axis_of_loop(const Factor *factor, int loop) {
  for (int axis = 0; axis < factor->tensor.rank; axis++) {
    if (factor->positions[axis].steps[loop] != 0) {
      return factor->positions[axis].steps[loop] == 1 ? axis : UNSUITED;
    }
  }
  return NO_AXIS;
}

static bool is_independent(const Product *product, int loop) {
  const Factor *result = &product->factors[RESULT];
  return loop_owns_an_axis(result->positions, result->tensor.rank, loop, product->loop_count);
}

// In rough cycles: a multiply-add alone, one in a vector, entering a loop, turning an element.
static const double SCALAR_COST = 3, LANE_COST = 0.3, ENTRY_COST = 4, TURN_COST = 8;

static double cost_with_vector_loop(const Product *product, int loop, double work) {
  if (!is_independent(product, loop)) {
    return INFINITY;
  }
  double cost = work * (LANE_COST + ENTRY_COST / (double)product->extents[loop]);
  for (int i = 0; i < FACTOR_COUNT; i++) {
    const Placed *tensor = &product->factors[i].tensor;
    int axis = axis_of_loop(&product->factors[i], loop);
    if (axis == UNSUITED) {
      return INFINITY;
    }
    if (axis != NO_AXIS && tensor->strides[axis] != 1) {
      cost += TURN_COST * (double)placed_elements(tensor);
    }
  }
  return cost;
}

// -1 if scalar code is quicker.
static int choose_vector_loop(const Product *product, double work) {
  int best = -1;
  double least = work * SCALAR_COST;
  for (int loop = 0; loop < product->loop_count; loop++) {
    double cost = cost_with_vector_loop(product, loop, work);
    if (cost < least) {
      least = cost;
      best = loop;
    }
  }
  return best;
}

// A temporary that holds just what the loops reach of the factor. Its
// element i is the factor's element i + shift. It has no layout or buffer yet.
static Factor staged(const Product *product, const Factor *factor, int64_t *shift) {
  Factor stage = *factor;
  Placed *tensor = &stage.tensor;
  tensor->offset = 0;
  for (int axis = 0; axis < tensor->rank; axis++) {
    shift[axis] = stage.positions[axis].start;
    stage.positions[axis].start = 0;
    Wide size = 1;
    for (int loop = 0; loop < product->loop_count; loop++) {
      size += (Wide)stage.positions[axis].steps[loop] * (product->extents[loop] - 1);
    }
    tensor->dims[axis] = (int64_t)size;
  }
  return stage;
}

// Row-major, but with `last_axis` innermost.
static void allocate(Plan *plan, Placed *tensor, int last_axis) {
  // A size past this is refused for want of memory before any stride is used.
  const Wide too_many = (Wide)1 << 48;
  Wide stride = last_axis >= 0 ? tensor->dims[last_axis] : 1;
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    tensor->strides[axis] = axis == last_axis ? 1 : (int64_t)stride;
    stride *= axis == last_axis ? 1 : tensor->dims[axis];
    stride = stride < too_many ? stride : too_many;
  }
  tensor->buffer = plan_buffer(plan, (int64_t)stride * (int64_t)dtype_bytes(tensor->dtype));
}

static void stage_operand(Plan *plan, const Product *product, Factor *operand, int vector_loop) {
  int last_axis = vector_loop < 0 ? NO_AXIS : axis_of_loop(operand, vector_loop);
  int64_t shift[MAX_RANK];
  Factor stage = staged(product, operand, shift);
  bool needed = last_axis != NO_AXIS && operand->tensor.strides[last_axis] != 1;
  for (int axis = 0; axis < stage.tensor.rank; axis++) {
    needed |= shift[axis] < 0 || shift[axis] + stage.tensor.dims[axis] > operand->tensor.dims[axis];
  }
  if (needed) {
    allocate(plan, &stage.tensor, last_axis);
    loops_copy(plan, &operand->tensor, shift, &stage.tensor);
    *operand = stage;
  }
}

static void accumulate(Plan *plan, const Product *product, int vector_loop) {
  LoopsBuilder builder;
  loops_begin(&builder, BODY_MULTIPLY_ADD, product->extents, product->loop_count);
  for (int loop = 0; loop < product->loop_count; loop++) {
    builder.loops.roles[loop] = loop == vector_loop             ? LOOP_VECTOR
                                : is_independent(product, loop) ? LOOP_INDEPENDENT
                                                                : LOOP_SEQUENTIAL;
  }
  builder.loops.compute = product->factors[RESULT].tensor.dtype;
  builder.flops_per_iteration = dtype_is_float(builder.loops.compute) ? 2 : 0;
  for (int i = 0; i < FACTOR_COUNT; i++) {
    const Factor *factor = &product->factors[i];
    Track *track = loops_add_untracked(&builder, &factor->tensor);
    loops_follow(&builder, track, &factor->tensor, factor->positions, false);
  }
  loops_end(&builder, plan);
}

static void plan_product(Plan *plan, Product *product) {
  Placed result = product->factors[RESULT].tensor;
  double work = 1;
  for (int loop = 0; loop < product->loop_count; loop++) {
    work *= (double)product->extents[loop];
  }
  if (work == 0) {
    loops_fill(plan, &result, 0);
    return;
  }
  int vector_loop = plan->target->on_gpu ? -1 : choose_vector_loop(product, work);
  for (int i = 1; i < FACTOR_COUNT; i++) {
    stage_operand(plan, product, &product->factors[i], vector_loop);
  }

  int64_t shift[MAX_RANK];
  Factor *sums = &product->factors[RESULT];
  *sums = staged(product, sums, shift);
  sums->tensor.dtype = dtype_is_float(result.dtype) ? DTYPE_F64 : DTYPE_I64;
  allocate(plan, &sums->tensor, vector_loop < 0 ? NO_AXIS : axis_of_loop(sums, vector_loop));
  loops_fill(plan, &sums->tensor, 0);
  accumulate(plan, product, vector_loop);
  for (int axis = 0; axis < result.rank; axis++) {
    shift[axis] = -shift[axis];
  }
  loops_copy(plan, &sums->tensor, shift, &result);
}

void reference_add_product(Plan *plan, const Node *node, const Placed *operands, Placed result) {
  Product product = {
      .factors = {{.tensor = result}, {.tensor = operands[0]}, {.tensor = operands[1]}}};
  Factor *r = &product.factors[RESULT], *a = &product.factors[1], *b = &product.factors[2];
  switch (node->op->primitive) {
  case PRIMITIVE_CONVOLVE:
    describe_convolution(&product, node->attrs, a, b, r);
    break;
  case PRIMITIVE_CONVOLVE_TRANSPOSED:
    describe_convolution(&product, node->attrs, r, b, a);
    break;
  case PRIMITIVE_CONVOLVE_FILTER:
    describe_convolution(&product, node->attrs, a, r, b);
    break;
  default:
    describe_contraction(&product, node->attrs);
  }
  plan_product(plan, &product);
}
