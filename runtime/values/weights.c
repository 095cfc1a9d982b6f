#include "runtime/values/weights.h"

#include "formats/matching.h"
#include "runtime/values/random.h"

#include <math.h>

struct Weights {
  Arena *arena;
  uint64_t seed;
  Map from_checkpoint; // NamedTensors by the weight's name.
  double gain_exponent;
};

// PyTorch's initial weights shrink a signal at each layer, which training and batch statistics make
// up for. In inference, a deep model's output would be its last bias alone, and comparing outputs
// would prove nothing. So there the weights are scaled to keep a signal's size: He's scale for
// filters and LeCun's for matrices. In a very deep model the gain fades, lest it overflow.
static double gain_exponent(const Graph *model) {
  enum { LAYERS_AT_FULL_GAIN = 100 };
  int layers = 0;
  for (int i = 0; i < model->weights.count; i++) {
    layers += model->weights.items[i]->type.shape.rank >= 2;
  }
  return model->training                 ? 0
         : layers <= LAYERS_AT_FULL_GAIN ? 1
                                         : (double)LAYERS_AT_FULL_GAIN / layers;
}

static Init scaled_init(const Weights *weights, Init init, int rank) {
  if (init.kind == INIT_UNIFORM && rank >= 2) {
    init.scale *= pow(sqrt(rank > 2 ? 6 : 3), weights->gain_exponent);
  }
  return init;
}

Weights *weights_of_tensors(Arena *arena, const Graph *model, const TensorList *tensors,
                            Span origin, uint64_t seed, Diags *diags) {
  Weights *weights = NEW(arena, Weights);
  *weights = (Weights){.arena = arena, .seed = seed, .gain_exponent = gain_exponent(model)};
  bool matched =
      !tensors || checkpoint_match(arena, model, tensors, origin, &weights->from_checkpoint, diags);
  return matched ? weights : NULL;
}

Weights *weights_open(Arena *arena, const Graph *model, const char *path, uint64_t seed,
                      Diags *diags, const Limits *limits) {
  if (!path) {
    return weights_of_tensors(arena, model, NULL, NOWHERE, seed, diags);
  }
  TensorList tensors = {0};
  return checkpoint_read(arena, path, &tensors, diags, limits)
             ? weights_of_tensors(arena, model, &tensors, span_of_file(diags->arena, path), seed,
                                  diags)
             : NULL;
}

static bool convert_into(const Arena *holder, Tensor tensor, Type type, void *destination,
                         Diags *diags) {
  Bytes stored = {tensor.data, tensor_bytes(tensor)};
  if (!file_still_holds(holder, diags, stored)) {
    return false;
  }
  tensor_decode(tensor, type.dtype, destination);
  file_drop_pages(holder, stored);
  return true;
}

static bool fill_from_file(Weights *weights, LoadStored *load, const void *stored, Type type,
                           void *destination, Diags *diags) {
  Arena *scratch = arena_child(weights->arena);
  Tensor tensor;
  if (!load(stored, scratch, diags, &tensor)) {
    return false; // The error's place may lie in the scratch arena, so that stays.
  }
  bool filled = convert_into(scratch, tensor, type, destination, diags);
  arena_free(scratch);
  return filled;
}

StringList weights_left_random(const Weights *weights, const Graph *model) {
  StringList names = {0};
  for (int i = 0; i < model->weights.count; i++) {
    const Weight *weight = value_weight(model->weights.items[i]);
    if (weight->role != ROLE_OPTIMIZER && weight->init.kind != INIT_CONSTANT && !weight->load &&
        !map_get(&weights->from_checkpoint, weight->name) &&
        shape_element_count(model->weights.items[i]->type.shape) > 0) {
      list_push(weights->arena, &names, weight->name);
    }
  }
  return names;
}

bool weights_fill(Weights *weights, const Value *source, DType held, void *destination,
                  Diags *diags) {
  Type type = {.dtype = held, .shape = source->type.shape};
  Tensor literal;
  if (value_literal(source, &literal)) {
    return convert_into(weights->arena, literal, type, destination, diags);
  }
  const Weight *weight = value_weight(source);
  const NamedTensor *given = map_get(&weights->from_checkpoint, weight->name);
  if (given) {
    return fill_from_file(weights, named_tensor_load, given, type, destination, diags);
  }
  if (weight->load) {
    return fill_from_file(weights, weight->load, weight->stored, type, destination, diags);
  }
  Random random = random_stream(weights->seed, weight->name);
  random_fill(&random, scaled_init(weights, weight->init, source->type.shape.rank), held,
              destination, shape_element_count(source->type.shape));
  return true;
}
