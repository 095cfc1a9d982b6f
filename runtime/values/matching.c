// Wrappers put a prefix on every name (`module.`, `transformer.`), on either side. Each way in
// which a name on one side ends in a name on the other votes for a prefix, and the most votes win.
#include "runtime/values/matching.h"

#include "ir/sources.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *prefix;
  bool in_model; // Else the checkpoint's names have it.
  int votes;
} Prefix;

typedef struct {
  Arena *arena;
  Map tensors, weights; // By name.
  Map prefixes[2];      // By `in_model`.
  Prefix best;
} Matcher;

// Early BERT checkpoints have TensorFlow's names for a norm's weights.
static const char *modern_name(Arena *arena, const char *name) {
  const char *dot = strrchr(name, '.');
  bool gamma = dot && string_equal(dot, ".gamma");
  if (!gamma && !(dot && string_equal(dot, ".beta"))) {
    return name;
  }
  return string_format(arena, "%.*s.%s", (int)(dot - name), name, gamma ? "weight" : "bias");
}

static void vote(Matcher *m, const char *name, const Map *others, bool in_model) {
  enum { LONGEST_PREFIX = 256 };
  for (const char *rest = name; rest && rest - name < LONGEST_PREFIX;
       rest = strchr(rest, '.') ? strchr(rest, '.') + 1 : NULL) {
    if (!map_get(others, rest)) {
      continue;
    }
    const char *text = string_copy(m->arena, name, (size_t)(rest - name));
    Prefix *prefix = map_get(&m->prefixes[in_model], text);
    if (!prefix) {
      prefix = COPY_ARRAY(m->arena, Prefix, (&(Prefix){text, in_model, 0}), 1);
      map_put(m->arena, &m->prefixes[in_model], text, prefix);
    }
    prefix->votes++;
    if (prefix->votes > m->best.votes || (prefix->votes == m->best.votes && !*text)) {
      m->best = *prefix;
    }
  }
}

static Matcher matcher_new(Arena *arena, const Graph *model, const TensorList *tensors) {
  Matcher m = {.arena = arena, .best = {.prefix = ""}};
  for (int i = 0; i < tensors->count; i++) {
    map_put(arena, &m.tensors, modern_name(arena, tensors->items[i].name), &tensors->items[i]);
  }
  for (int i = 0; i < tensors->count; i++) {
    map_put(arena, &m.tensors, tensors->items[i].name, &tensors->items[i]);
  }
  for (int i = 0; i < model->weights.count; i++) {
    const Weight *weight = value_weight(model->weights.items[i]);
    map_put(arena, &m.weights, weight->name, weight);
    for (int a = 0; a < weight->aliases.count; a++) {
      map_put(arena, &m.weights, weight->aliases.items[a], weight);
    }
    vote(&m, weight->name, &m.tensors, true);
  }
  for (int i = 0; i < tensors->count; i++) {
    vote(&m, modern_name(arena, tensors->items[i].name), &m.weights, false);
  }
  return m;
}

// A head often stands outside the wrapper, so the bare name is tried too.
static const NamedTensor *find_by_name(const Matcher *m, const char *name) {
  const char *prefix = m->best.prefix;
  const NamedTensor *found = NULL;
  if (!m->best.in_model) {
    found = map_get(&m->tensors, string_format(m->arena, "%s%s", prefix, name));
  } else if (string_starts_with(name, prefix)) {
    found = map_get(&m->tensors, name + strlen(prefix));
  }
  return found ? found : map_get(&m->tensors, name);
}

// Marks as used each tensor that stands under one of the weight's names, and gives the first.
static const NamedTensor *find_weight(const Matcher *m, const Weight *weight,
                                      const TensorList *tensors, bool *used) {
  const NamedTensor *first = NULL;
  for (int a = -1; a < weight->aliases.count; a++) {
    const NamedTensor *found = find_by_name(m, a < 0 ? weight->name : weight->aliases.items[a]);
    if (found) {
      used[found - tensors->items] = true;
      first = first ? first : found;
    }
  }
  return first;
}

// A checkpoint may stack the experts of a mixture: A.7.B is then the slice 7 of A.B. Null if it is
// not there.
static const NamedTensor *find_in_stack(const Matcher *m, const char *name,
                                        const TensorList *tensors, bool *used) {
  for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
    const char *rest = dot + 1 + strspn(dot + 1, "0123456789");
    const NamedTensor *stack =
        rest > dot + 1 && *rest == '.'
            ? find_by_name(m, string_format(m->arena, "%.*s%s", (int)(dot - name), name, rest))
            : NULL;
    int64_t number = strtoll(dot + 1, NULL, 10);
    Shape shape = stack ? stack->tensor.type.shape : (Shape){0};
    if (shape.rank > 1 && number < shape_extent(shape, 0)) {
      used[stack - tensors->items] = true;
      NamedTensor *slice = COPY_ARRAY(m->arena, NamedTensor, stack, 1);
      slice->tensor.type.shape = shape_range(shape, 1, shape.rank);
      size_t bytes = tensor_bytes(slice->tensor);
      slice->tensor.data = (const char *)stack->tensor.data + (size_t)number * bytes;
      return bytes * (size_t)shape_extent(shape, 0) == tensor_bytes(stack->tensor) ? slice : NULL;
    }
  }
  return NULL;
}

// Null if the tensor will do.
static const char *find_fault(Arena *arena, Type wanted, const NamedTensor *found) {
  if (!found) {
    return string_format(arena, "missing; the model needs %s", type_text(arena, wanted));
  }
  Type given = found->tensor.type;
  // Quantised integers mean nothing without their scales.
  if (shape_equal(given.shape, wanted.shape) &&
      (dtype_is_float(given.dtype) == dtype_is_float(wanted.dtype))) {
    return NULL;
  }
  return string_format(arena, "the file has %s, but the model needs %s", type_text(arena, given),
                       type_text(arena, wanted));
}

static void note_unused(const TensorList *tensors, const bool *used, Span file, Diags *diags) {
  enum { SHOWN = 3 };
  StringList names = {0};
  for (int i = 0; i < tensors->count; i++) {
    // PyTorch's batch norm saves a counter that is no weight.
    if (!used[i] && !string_ends_with(tensors->items[i].name, "num_batches_tracked")) {
      list_push(diags->arena, &names, tensors->items[i].name);
    }
  }
  if (names.count > 0) {
    diag_note(
        diags, file, "%d unused tensor%s: %s%s", names.count, names.count > 1 ? "s" : "",
        string_join(diags->arena, names.items, names.count < SHOWN ? names.count : SHOWN, ", "),
        names.count > SHOWN ? ", …" : "");
  }
}

bool checkpoint_match(Arena *arena, const Graph *model, const TensorList *tensors, Span file,
                      Map *matched, Diags *diags) {
  Matcher m = matcher_new(arena, model, tensors);
  bool *used = NEW_ARRAY(arena, bool, tensors->count);
  StringList faults = {0};
  int kept = 0;
  for (int i = 0; i < model->weights.count; i++) {
    const Value *value = model->weights.items[i];
    const Weight *weight = value_weight(value);
    const NamedTensor *found = find_weight(&m, weight, tensors, used);
    if (!found && weight->of_expert) {
      found = find_in_stack(&m, weight->name, tensors, used);
    }
    bool is_state = weight->role != ROLE_PARAMETER && weight->role != ROLE_BUFFER;
    const char *fault = find_fault(arena, value->type, found);
    if (!found && (is_state || (weight->load && m.best.votes > 0))) {
      kept += !is_state;
    } else if (fault) {
      list_push(arena, &faults, string_format(arena, "%s: %s", weight->name, fault));
    } else {
      map_put(arena, matched, weight->name, &found->tensor);
    }
  }
  if (faults.count > 0) {
    diag_error(diags, file, "%d weight%s not fit the model:\n%s", faults.count,
               faults.count > 1 ? "s do" : " does",
               string_join(arena, faults.items, faults.count, "\n"));
  }
  if (*m.best.prefix) {
    diag_note(diags, file,
              m.best.in_model ? "its names lack the model's prefix '%s'"
                              : "its names have the prefix '%s'",
              m.best.prefix);
  }
  if (kept > 0) {
    diag_note(diags, file, "it lacks %d of the weights, which keep the model file's values", kept);
  }
  note_unused(tensors, used, file, diags);
  return faults.count == 0;
}
