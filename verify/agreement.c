// An output may be off by 1e-4 of its largest value. Some cannot keep to that however they are
// computed: a gradient behind a ReLU jumps when one input crosses 0, and that of a bias before a
// batch norm is nothing but rounding. So before a larger difference counts, the reference code runs
// twice more with every input, weight, sum and function nudged, to learn how far the output moves
// by itself.
#include "verify/agreement.h"

#include <math.h>

static const double NUDGE = 1e-5, MOVES_ALLOWED = 8;

Tensor *outputs_snapshot(const Program *program, const Instance *instance) {
  Arena *arena = program->arena;
  int count = program->graph->outputs.count;
  Tensor *tensors = COPY_ARRAY(arena, Tensor, instance_outputs(instance), count);
  for (int i = 0; i < count; i++) {
    Type *type = &tensors[i].type;
    type->shape = shape_copy(arena, type->shape);
    tensors[i].data = arena_copy(arena, tensors[i].data, (size_t)shape_element_count(type->shape),
                                 dtype_bytes(type->dtype));
  }
  return tensors;
}

// NaNs and infinities must be in the same places.
static double relative_error(Tensor expected, Tensor actual) {
  double largest = 0, error = 0;
  for (int64_t i = 0, count = shape_element_count(expected.type.shape); i < count; i++) {
    double a = element_as_real(expected.type.dtype, expected.data, i);
    double b = element_as_real(actual.type.dtype, actual.data, i);
    if (isfinite(a) && isfinite(b)) {
      largest = fabs(a) > largest ? fabs(a) : largest;
      error = fabs(a - b) > error ? fabs(a - b) : error;
    } else if (a != b && !(isnan(a) && isnan(b))) {
      return INFINITY;
    }
  }
  return largest > 0 ? error / largest : error;
}

static void nudge(Type type, void *data, double amount, uint64_t *random) {
  DType dtype = type.dtype;
  int64_t count = dtype_is_float(dtype) ? shape_element_count(type.shape) : 0;
  for (int64_t i = 0; i < count; i++) {
    *random = *random * 6364136223846793005U + 1442695040888963407U; // Knuth's generator.
    double factor = 1 + amount * (double)(int64_t)*random / 0x1p63;
    element_set_real(dtype, data, i, factor * element_as_real(dtype, data, i));
  }
}

// How much of a nudge a node's result gets. The reference code's sums are often exact, so they
// would cancel where any other code leaves rounding. A function may be a few units off in the last
// place, even where it is too flat to pass a nudge on, and 1 − tanh² magnifies those.
static double share_of_nudge(const Node *node) {
  switch (node->op->primitive) {
  case PRIMITIVE_MAP:
    return node->op->scalar >= SCALAR_EXP && node->op->scalar <= SCALAR_ATAN ? 0.1 : 0;
  case PRIMITIVE_REDUCE:
    return ((const ReduceAttrs *)node->attrs)->combine == COMBINE_SUM ? 1 : 0;
  case PRIMITIVE_SCAN:
  case PRIMITIVE_CONTRACT:
  case PRIMITIVE_CONVOLVE:
  case PRIMITIVE_CONVOLVE_TRANSPOSED:
  case PRIMITIVE_CONVOLVE_FILTER:
    return 1;
  default:
    return 0;
  }
}

static bool run_with_nudged_results(const Instance *instance, double amount, uint64_t *random,
                                    Diags *diags) {
  const StepList *steps = &instance->plan->steps;
  for (int s = 0; s < steps->count; s++) {
    if (!executor_run_steps(instance->executor, s, s + 1, &(Completion){0}, diags)) {
      return false;
    }
    const Group *group = steps->items[s].group;
    const Node *node = group->nodes.items[0];
    double share = share_of_nudge(node);
    if (share > 0 && (s + 1 == steps->count || steps->items[s + 1].group != group)) {
      nudge(node_result(node)->type, executor_argument(instance->executor, s, 0), share * amount,
            random);
    }
  }
  return true;
}

static bool run_nudged(const Program *program, const Device *device, double amount,
                       Instance *instance) {
  Diags *diags = program->diags;
  if (!program_start(program, device, &target_reference, EXECUTE_FAST, instance)) {
    return false;
  }
  uint64_t random = 1;
  const Graph *graph = instance->plan->graph;
  for (int i = 0; i < graph->inputs.count; i++) {
    nudge(graph->inputs.items[i]->type, executor_input(instance->executor, i), amount, &random);
  }
  for (int i = 0; i < graph->weights.count; i++) {
    Tensor values = executor_weight(instance->executor, graph->weights.items[i], diags);
    if (!values.data) {
      return false;
    }
    nudge(values.type, (void *)values.data, amount, &random);
  }
  return run_with_nudged_results(instance, amount, &random, diags);
}

static bool allow_for_moves(const Program *program, const Device *device, double amount,
                            const Tensor *expected, Agreement *agreement) {
  Instance instance;
  if (!run_nudged(program, device, amount, &instance)) {
    return false;
  }
  const Tensor *moved = instance_outputs(&instance);
  for (int i = 0; i < agreement->count; i++) {
    double allowed = MOVES_ALLOWED * relative_error(expected[i], moved[i]);
    agreement->outputs[i].allowed = fmax(agreement->outputs[i].allowed, allowed);
  }
  arena_free(instance.arena);
  return true;
}

static bool all_allowed(const Agreement *agreement) {
  for (int i = 0; i < agreement->count; i++) {
    if (agreement->outputs[i].error > agreement->outputs[i].allowed) {
      return false;
    }
  }
  return true;
}

bool agreement_check(const Program *reference, const Device *device, const Tensor *expected,
                     const Tensor *actual, Agreement *agreement) {
  const Graph *graph = reference->graph;
  *agreement =
      (Agreement){.count = graph->outputs.count,
                  .outputs = NEW_ARRAY(reference->arena, Difference, graph->outputs.count)};
  for (int i = 0; i < agreement->count; i++) {
    double error = relative_error(expected[i], actual[i]);
    agreement->outputs[i] = (Difference){graph->outputs.items[i].name, error, AGREEMENT_TOLERANCE};
    agreement->max_error = fmax(agreement->max_error, error);
  }
  for (int sign = -1; sign <= 1 && !all_allowed(agreement); sign += 2) {
    if (!allow_for_moves(reference, device, sign * NUDGE, expected, agreement)) {
      return false;
    }
  }
  agreement->ok = all_allowed(agreement);
  return true;
}
