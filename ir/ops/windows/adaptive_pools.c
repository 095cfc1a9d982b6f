// Pools to a given output size. Of m windows over n elements, window o runs from ⌊o·n/m⌋ up to
// ⌈(o + 1)·n/m⌉.
//
// Two neighbours share an element wherever their boundary is not whole, so the windows of an axis
// hold n + m − gcd(n, m) elements. Each is ⌈n/m⌉ long or one longer. Uneven windows are gathered in
// these two classes, so that none is padded.
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"
#include "ir/ops/sliding.h"
#include "ir/ops/tables.h"
#include "ir/ops/windows.h"

#include <assert.h>

// A formula for a gcd has a term for each divisor of its constant side.
enum { LARGEST_CONSTANT_IN_GCD = 4096 };

static bool always_divides(Calc *calc, Size divisor, Size size) {
  return size_equal(size_mul(calc, size_div(calc, size, divisor), divisor), size);
}

static bool has_gcd_formula(Calc *calc, Size n, Size m) {
  if (always_divides(calc, m, n) || (!size_is_symbolic(n) && !size_is_symbolic(m))) {
    return true;
  }
  Size constant = size_is_symbolic(n) ? m : n;
  return !size_is_symbolic(constant) && constant.value <= LARGEST_CONSTANT_IN_GCD;
}

static int64_t totient(int64_t n) {
  int64_t count = 0;
  for (int64_t k = 1; k <= n; k++) {
    count += wide_gcd(k, n) == 1;
  }
  return count;
}

// gcd(s, c) is the sum of φ(d) over their common divisors, and s//d − (s − 1)//d tells whether d
// divides s.
static Size symbolic_gcd(Calc *calc, Size symbolic, int64_t constant) {
  Size gcd = size_of(1);
  for (int64_t d = 2; d <= constant; d++) {
    if (constant % d == 0) {
      Size divides = size_sub(calc, size_div(calc, symbolic, size_of(d)),
                              size_div(calc, size_plus(calc, symbolic, -1), size_of(d)));
      gcd = size_add(calc, gcd, size_times(calc, totient(d), divides));
    }
  }
  return gcd;
}

static Size elements_in_windows(Calc *calc, Size n, Size m) {
  if (always_divides(calc, m, n)) {
    return n;
  }
  Size gcd = size_of(wide_gcd(n.value, m.value));
  if (size_is_symbolic(n)) {
    gcd = symbolic_gcd(calc, n, (int64_t)m.value);
  } else if (size_is_symbolic(m)) {
    gcd = symbolic_gcd(calc, m, (int64_t)n.value);
  }
  return size_sub(calc, size_add(calc, n, m), gcd);
}

static bool adaptive_pool_infer(Builder *b, Node *node) {
  AdaptivePoolAttrs *attrs = node->attrs;
  if (attrs->output_size.rank == 0) {
    return ir_fail(b, "%s needs an output_size", node->op->name);
  }
  if (!require_image(b, node) || !ir_require_float(b, node, 0) ||
      !expand_sizes(b, node, "output_size", &attrs->output_size, 1)) {
    return false;
  }
  Type x = node->inputs[0]->type;
  for (int axis = 0; axis < attrs->output_size.rank; axis++) {
    Size n = x.shape.dims[2 + axis];
    Size m = attrs->output_size.dims[axis];
    if (!has_gcd_formula(b->calc, n, m)) {
      return ir_fail(b, "%s has no formula for %s windows over %s elements", node->op->name,
                     size_text(b->arena, m), size_text(b->arena, n));
    }
  }
  return ir_add_result(b, node, x.dtype, with_spatial_axes(b->arena, x.shape, attrs->output_size));
}

// Each window's divide makes up for its first element, which needs no addition.
static Cost adaptive_avg_pool_cost(Calc *calc, const Node *node) {
  Shape x = node_input_shape(node, 0);
  Size taps = size_mul(calc, x.dims[0], x.dims[1]);
  for (int axis = 2; axis < x.rank; axis++) {
    taps =
        size_mul(calc, taps, elements_in_windows(calc, x.dims[axis], node_shape(node).dims[axis]));
  }
  return (Cost){.flops = taps};
}

static Cost adaptive_max_pool_cost(Calc *calc, const Node *node) {
  Size taps = adaptive_avg_pool_cost(calc, node).flops;
  return (Cost){.flops = size_sub(calc, taps, shape_elements(calc, node_shape(node)))};
}

typedef struct {
  Builder *b;
  const Node *node;
  const OpDef *reduction;
  int rank; // Spatial.
} Pooling;

// Reduces [batch, channels, windows, taps, windows, taps…] over its taps.
static Value *reduce_taps(const Pooling *p, Value *x) {
  ReductionAttrs over = {.dim = INTS(3, 5, 7)};
  over.dim.count = p->rank;
  return ir_apply(p->b, p->reduction, &over, x);
}

static Value *pool_globally(const Pooling *p) {
  ReductionAttrs over = {.dim = INTS(2, 3, 4), .keepdim = true};
  over.dim.count = p->rank;
  return ir_apply(p->b, p->reduction, &over, p->node->inputs[0]);
}

static Value *pool_evenly(const Pooling *p) {
  Builder *b = p->b;
  Shape x = node_input_shape(p->node, 0);
  Shape split = shape_range(x, 0, 2);
  for (int axis = 2; axis < x.rank; axis++) {
    Size windows = node_shape(p->node).dims[axis];
    split = shape_join(b->arena, split, SHAPE(windows, size_div(b->calc, x.dims[axis], windows)));
  }
  return reduce_taps(p, ir_reshape(b, p->node->inputs[0], split));
}

static int64_t window_start(int64_t window, int64_t n, int64_t m) {
  return (int64_t)((Wide)window * n / m);
}

static int64_t window_length(int64_t window, int64_t n, int64_t m) {
  return (int64_t)(((Wide)(window + 1) * n + m - 1) / m) - window_start(window, n, m);
}

// The spatial axes before `axis` are already split into windows and taps.
static Value *pool_unevenly(const Pooling *p, Value *x, int axis) {
  Builder *b = p->b;
  if (axis == p->rank) {
    return reduce_taps(p, x);
  }
  int64_t n = shape_extent(node_input_shape(p->node, 0), 2 + axis);
  int64_t m = shape_extent(node_shape(p->node), 2 + axis);
  if (!require_table_room(b, (Wide)n + m)) {
    return x;
  }
  int64_t *places = NEW_ARRAY(b->arena, int64_t, m); // Of each window, among the joined classes.
  int64_t placed = 0;
  Value *classes[2];
  int class_count = 0;
  for (int64_t length = window_length(0, n, m); placed < m; length++) {
    int64_t first = placed;
    LIST(int64_t) taps = {0};
    for (int64_t window = 0; window < m; window++) {
      if (window_length(window, n, m) == length) {
        places[window] = placed++;
        for (int64_t tap = 0; tap < length; tap++) {
          list_push(b->arena, &taps, window_start(window, n, m) + tap);
        }
      }
    }
    Value *table = index_table(b, SHAPE(size_of(placed - first), size_of(length)), taps.items);
    classes[class_count++] = pool_unevenly(p, ir_index_select(b, x, 2 + 2 * axis, table), axis + 1);
  }
  if (class_count == 1) {
    return classes[0];
  }
  Value *joined = ir_concat(b, classes, class_count, 2 + axis);
  return ir_index_select(b, joined, 2 + axis, index_table(b, SHAPE(size_of(m)), places));
}

static Value *pool_adaptively(Builder *b, const Node *node, const OpDef *reduction) {
  Pooling p = {.b = b, .node = node, .reduction = reduction, .rank = node->op->spatial_rank};
  Shape sizes = spatial_axes(node_input_shape(node, 0));
  Shape windows = spatial_axes(node_shape(node));
  if (size_is(shape_elements(b->calc, windows), 1)) {
    return pool_globally(&p);
  }
  if (adaptive_pool_is_even(b->calc, node)) {
    return pool_evenly(&p);
  }
  if (size_is_symbolic(shape_elements(b->calc, shape_join(b->arena, sizes, windows)))) {
    ir_fail(b,
            "the windows of %s from %s to %s change with the settings, so its gradient has no "
            "formula",
            node->op->name, shape_text(b->arena, sizes), shape_text(b->arena, windows));
  }
  return pool_unevenly(&p, node->inputs[0], 0);
}

static void adaptive_avg_pool_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = pool_adaptively(b, node, &op_mean);
}

static void adaptive_max_pool_decompose(Builder *b, const Node *node, Value **results) {
  results[0] = pool_adaptively(b, node, &op_amax);
}

#define ADAPTIVE_POOL(rank)                                                                        \
  .params = PARAMS(OPERAND(x), ATTRIBUTE(AdaptivePoolAttrs, output_size, PARAM_SIZES)),            \
  .attrs_size = sizeof(AdaptivePoolAttrs), .infer = adaptive_pool_infer, .spatial_rank = (rank)

#define ADAPTIVE_AVG_POOL(label, rank)                                                             \
  {                                                                                                \
    .name = (label),                                                                               \
    .summary = "The means of `output_size` windows that together cover each spatial axis.",        \
    .cost = adaptive_avg_pool_cost, .decompose = adaptive_avg_pool_decompose, ADAPTIVE_POOL(rank), \
  }

#define ADAPTIVE_MAX_POOL(label, rank)                                                             \
  {                                                                                                \
    .name = (label),                                                                               \
    .summary = "The maxima of `output_size` windows that together cover each spatial axis.",       \
    .cost = adaptive_max_pool_cost, .decompose = adaptive_max_pool_decompose, ADAPTIVE_POOL(rank), \
  }

static const OpDef means[] = {ADAPTIVE_AVG_POOL("adaptive_avg_pool1d", 1),
                              ADAPTIVE_AVG_POOL("adaptive_avg_pool2d", 2),
                              ADAPTIVE_AVG_POOL("adaptive_avg_pool3d", 3)};
static const OpDef maxima[] = {ADAPTIVE_MAX_POOL("adaptive_max_pool1d", 1),
                               ADAPTIVE_MAX_POOL("adaptive_max_pool2d", 2),
                               ADAPTIVE_MAX_POOL("adaptive_max_pool3d", 3)};

const OpFamily adaptive_pools_family = {
    .title = "Pooling to a given size",
    .ops = OPS(&means[0], &means[1], &means[2], &maxima[0], &maxima[1], &maxima[2]),
};

const OpDef *op_adaptive_avg_pool(int rank) {
  assert(rank >= 1 && rank <= MAX_SPATIAL_RANK);
  return &means[rank - 1];
}

const OpDef *op_adaptive_max_pool(int rank) {
  assert(rank >= 1 && rank <= MAX_SPATIAL_RANK);
  return &maxima[rank - 1];
}

bool adaptive_pool_is_even(Calc *calc, const Node *node) {
  Shape x = node_input_shape(node, 0);
  for (int axis = 2; axis < x.rank; axis++) {
    if (!always_divides(calc, node_shape(node).dims[axis], x.dims[axis])) {
      return false;
    }
  }
  return true;
}
