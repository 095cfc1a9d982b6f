// Values for a model's inputs: the user's, checked, or random ones that the model can take.
#include "runtime/values/weights.h"

#include "runtime/values/random.h"

// By value id: the elements must be less than this. 0 is no bound.
typedef int64_t *Bounds;

// A bound that leaves no room comes from a branch that is not taken, as in where(i < 0, i + n, i).
static void require_below(Bounds bounds, const Value *value, double bound) {
  int64_t *known = &bounds[value->id];
  if (bound >= 1 && bound < 0x1p62 && (*known == 0 || (int64_t)bound < *known)) {
    *known = (int64_t)bound;
  }
}

static void bound_map_operand(Bounds bounds, const Node *node, int operand, double bound) {
  double other = 0;
  bool with_number = node->input_count == 2 && value_is_number(node->inputs[1 - operand], &other);
  ScalarOp scalar = node->op->scalar;
  if (scalar == SCALAR_ADD && with_number) {
    bound -= other;
  } else if (scalar == SCALAR_MUL && with_number && other > 0) {
    bound = (bound - 1) / other + 1;
  } else if (scalar == SCALAR_ADD || scalar == SCALAR_MUL) {
    bound = bound < 2 ? bound : 2; // Nothing is known of the other operand, so stay small.
  }
  require_below(bounds, node->inputs[operand], bound);
}

// Follows each use as an index back through the ops that move or shift it.
static Bounds index_bounds(Arena *arena, const Graph *graph) {
  Bounds bounds = NEW_ARRAY(arena, int64_t, graph->value_count);
  for (int n = graph->nodes.count - 1; n >= 0; n--) {
    const Node *node = graph->nodes.items[n];
    Primitive primitive = node->op->primitive;
    bool indexes = primitive == PRIMITIVE_GATHER || primitive == PRIMITIVE_SCATTER;
    if (indexes) {
      int dim = (int)((const IndexAttrs *)node->attrs)->dim;
      require_below(bounds, node->inputs[1], (double)shape_extent(node_input_shape(node, 0), dim));
    }
    double bound = (double)bounds[node_result(node)->id];
    for (int i = 0; bound > 0 && i < node->input_count; i++) {
      if (primitive == PRIMITIVE_MAP) {
        bound_map_operand(bounds, node, i, bound);
      } else if (node->inputs[i] && !(indexes && i == 1)) {
        require_below(bounds, node->inputs[i], bound);
      }
    }
  }
  return bounds;
}

static int64_t integer_bound(const Graph *graph, const Value *input) {
  Arena *scratch = arena_child(graph->arena);
  int64_t bound = index_bounds(scratch, graph)[input->id];
  arena_free(scratch);
  DType dtype = input->type.dtype;
  int value_bits = dtype_bits(dtype) - dtype_is_signed(dtype);
  int64_t whole_range = (int64_t)1 << (value_bits < 62 ? value_bits : 62);
  if (bound == 0) { // Bytes are pixels; wider integers are masks as a rule.
    return dtype_bits(dtype) <= 8 ? whole_range : 2;
  }
  return bound < whole_range ? bound : whole_range;
}

void input_fill_random(const Graph *decomposed, int input, uint64_t seed, DType held,
                       void *destination) {
  const Value *value = decomposed->inputs.items[input];
  int64_t count = shape_element_count(value->type.shape);
  // By position, so that variants of a model get the same inputs whatever they call them.
  Random random = random_stream(seed + (uint64_t)input, "");
  if (dtype_is_float(held)) {
    random_fill(&random, (Init){INIT_UNIFORM, 1}, held, destination, count);
    return;
  }
  // Bools are mostly true, so that a mask seldom hides a whole row.
  uint64_t bound = held == DTYPE_BOOL ? 8 : (uint64_t)integer_bound(decomposed, value);
  for (int64_t i = 0; i < count; i++) {
    element_set_integer(held, destination, i, (int64_t)(random_next(&random) % bound));
  }
}

// The position of the first element that changed on its way to an integer type, or -1.
static int64_t first_changed(Tensor tensor, DType dtype, const void *converted) {
  int64_t count = dtype_is_float(dtype) || tensor.type.dtype == dtype
                      ? 0
                      : shape_element_count(tensor.type.shape);
  for (int64_t i = 0; i < count; i++) {
    if (element_as_number(tensor.type.dtype, tensor.data, i) !=
        element_as_number(dtype, converted, i)) {
      return i;
    }
  }
  return -1;
}

bool input_fill(const Value *input, Tensor tensor, const char *path, DType held, void *destination,
                Diags *diags) {
  Arena *arena = diags->arena;
  Type type = input->type;
  if (!shape_equal(tensor.type.shape, type.shape)) {
    return diag_fail(diags, span_of_file(arena, path), "input '%s' is %s, but this file holds %s",
                     input->node->name, type_text(arena, type), type_text(arena, tensor.type));
  }
  elements_convert(tensor.type.dtype, tensor.data, held, destination,
                   shape_element_count(type.shape));
  int64_t changed = first_changed(tensor, held, destination);
  return changed < 0 || diag_fail(diags, span_of_file(arena, path),
                                  "input '%s' is %s, which cannot hold element %lld, %.9g",
                                  input->node->name, dtype_name(type.dtype), (long long)changed,
                                  element_as_real(tensor.type.dtype, tensor.data, changed));
}
