#include "formats/gguf/architecture.h"

#include "formats/yaml.h"
#include "support/embedded.h"

#include <math.h>

enum { TABLE_DEPTH = 16, MOST_VALUES = 4096 };

static const Tree *fail(Architecture *a, const char *message) {
  a->failed = a->failed || !diag_fail(a->diags, a->place, "%s", message);
  return NULL;
}

static bool is_number(const Tree *value) {
  return value && (value->kind == TREE_INTEGER || value->kind == TREE_REAL);
}

static double number_of(const Tree *value) {
  return value->kind == TREE_REAL ? value->real : (double)value->integer;
}

static const Tree *number_tree(Arena *arena, double number) {
  Tree *holder = tree_new(arena);
  if (fabs(number) < 0x1p53 && number == floor(number)) {
    tree_add_integer(holder, "", (Wide)number);
  } else {
    tree_add_real(holder, "", number);
  }
  return holder->first;
}

// No name of a tensor has an N or an E of its own.
const char *numbered_name(Arena *arena, const char *pattern, const char *layer, const char *expert,
                          const char *ending) {
  Text text = text_new(arena);
  for (const char *c = pattern; *c; c++) {
    const char *number = *c == 'N' ? layer : *c == 'E' ? expert : NULL;
    text_add_bytes(&text, number ? number : c, number ? strlen(number) : 1);
  }
  text_add(&text, ending);
  return text.bytes;
}

static const Tree *evaluate_key(Architecture *a, const char *key) {
  map_put(a->arena, &a->keys_read, key, key);
  const Tree *value = map_get(&a->keys, key);
  if (value && value->kind == TREE_NULL) { // A null would pass for an absent key.
    return fail(
        a, string_format(a->arena, "%s is a list that is too long, or not of numbers", value->key));
  }
  if (!value || value->kind != TREE_LIST || a->layer < 0) {
    return value;
  }
  const Tree *item = value->first;
  for (int i = 0; item && i < a->layer; i++) {
    item = item->next;
  }
  return item ? item
              : fail(a, string_format(a->arena, "%s has too few items for the layers", value->key));
}

static const Tree *evaluate_first(Architecture *a, const Tree *call) {
  const Tree *first = NULL;
  for (const Tree *item = call->first->first; item && !first; item = item->next) {
    first = architecture_evaluate(a, item);
  }
  return first;
}

static const Tree *evaluate_same(Architecture *a, const Tree *call) {
  const Tree *first = evaluate_first(a, call);
  for (const Tree *item = call->first->first; item; item = item->next) {
    const Tree *other = architecture_evaluate(a, item);
    if (other && !string_equal(tree_text(a->arena, other), tree_text(a->arena, first))) {
      return fail(a, string_format(a->arena,
                                   "netc needs %s and %s to be equal, but they are %s and %s",
                                   first->key, other->key, tree_text(a->arena, first),
                                   tree_text(a->arena, other)));
    }
  }
  return first;
}

static const Tree *evaluate_arithmetic(Architecture *a, const Tree *call) {
  const char *name = call->first->key;
  double result = NAN;
  for (const Tree *item = call->first->first; item; item = item->next) {
    const Tree *value = architecture_evaluate(a, item);
    if (!is_number(value)) {
      return value ? fail(a, string_format(a->arena, "%s must be a number",
                                           value->key ? value->key : "a list's item"))
                   : NULL;
    }
    double number = number_of(value);
    result = item == call->first->first       ? number
             : string_equal(name, "$product") ? result * number
             : string_equal(name, "$ratio")   ? result / number
                                              : result - number;
  }
  return isfinite(result) ? number_tree(a->arena, result) : NULL;
}

static const Tree *evaluate_count(Architecture *a, const Tree *call) {
  const Tree *list = architecture_evaluate(a, tree_get(call, "in"));
  int count = 0;
  for (const Tree *item = tree_first(list); item; item = item->next) {
    count += is_number(item) && number_of(item) == number_of(call->first);
  }
  return list ? number_tree(a->arena, count) : NULL;
}

// The last blocks may only predict further tokens, and transformers builds no such layers.
static const Tree *evaluate_layer_count(Architecture *a) {
  const Tree *blocks = evaluate_key(a, "block_count");
  const Tree *further = evaluate_key(a, "nextn_predict_layers");
  return is_number(blocks) && is_number(further)
             ? number_tree(a->arena, number_of(blocks) - number_of(further))
             : blocks;
}

static const Tree *evaluate_layers(Architecture *a, const Tree *call) {
  const Tree *count = evaluate_layer_count(a);
  if (!count || count->kind != TREE_INTEGER || count->integer < 1 || count->integer > MOST_VALUES) {
    return fail(a, string_format(a->arena, "%s.block_count must give from 1 to %d layers", a->name,
                                 MOST_VALUES));
  }
  Tree *list = tree_add_list(tree_new(a->arena), "");
  for (a->layer = 0; a->layer < count->integer; a->layer++) {
    const Tree *value = architecture_evaluate(a, call->first);
    if (value) {
      tree_add_shared(list, NULL, value);
    }
  }
  a->layer = -1;
  return list->first ? list : NULL;
}

static const Tree *evaluate_any_layer(Architecture *a, const Tree *call) {
  return tree_first(evaluate_layers(a, call));
}

static const Tensor *find_tensor(const Architecture *a, const Tree *call) {
  const char *layer = a->layer < 0 ? NULL : wide_text(a->arena, a->layer);
  return map_get(&a->tensors, numbered_name(a->arena, call->first->string, layer, NULL, ""));
}

static const Tree *evaluate_if(Architecture *a, const Tree *call) {
  const Tree *condition = architecture_evaluate(a, call->first);
  bool holds = is_number(condition)
                   ? number_of(condition) != 0
                   : condition && (condition->kind != TREE_BOOL || condition->truth);
  return architecture_evaluate(a, tree_get(call, holds ? "then" : "else"));
}

static const Tree *evaluate_match(Architecture *a, const Tree *call) {
  const Tree *subject = architecture_evaluate(a, call->first);
  const char *text = tree_text(a->arena, subject);
  const Tree *chosen = tree_get(tree_get(call, "cases"), text);
  chosen = chosen ? chosen : tree_get(call, "else");
  if (subject && !chosen) {
    return fail(a, string_format(a->arena, "netc does not know the %s '%s'", subject->key,
                                 string_head(a->arena, text, 40)));
  }
  return architecture_evaluate(a, chosen);
}

static const Tree *evaluate_rows(Architecture *a, const Tree *call) {
  const Tensor *tensor = find_tensor(a, call);
  return tensor && tensor->type.shape.rank > 0
             ? number_tree(a->arena, (double)shape_extent(tensor->type.shape, 0))
             : NULL;
}

static const Tree *evaluate_values(Architecture *a, const Tree *call) {
  const Tensor *tensor = find_tensor(a, call);
  if (!tensor) {
    return NULL;
  }
  int64_t count = shape_element_count(tensor->type.shape);
  if (tensor->type.format || count > MOST_VALUES) {
    return fail(a, string_format(a->arena, "the tensor '%s' must be a short list of plain numbers",
                                 call->first->string));
  }
  Tree *list = tree_add_list(tree_new(a->arena), "");
  for (int64_t i = 0; i < count; i++) {
    tree_add_real(list, NULL, element_as_real(tensor->type.dtype, tensor->data, i));
  }
  return list;
}

static const struct {
  const char *name;
  const Tree *(*evaluate)(Architecture *a, const Tree *call);
} operators[] = {
    {"$first", evaluate_first},
    {"$same", evaluate_same},
    {"$ratio", evaluate_arithmetic},
    {"$product", evaluate_arithmetic},
    {"$difference", evaluate_arithmetic},
    {"$count", evaluate_count},
    {"$layers", evaluate_layers},
    {"$any_layer", evaluate_any_layer},
    {"$if", evaluate_if},
    {"$match", evaluate_match},
    {"$rows", evaluate_rows},
    {"$values", evaluate_values},
};

const Tree *architecture_evaluate(Architecture *a, const Tree *expression) {
  if (!expression || expression->kind == TREE_NULL) {
    return NULL;
  }
  if (expression->kind == TREE_STRING && expression->string[0] == '$') {
    if (string_equal(expression->string, "$null")) {
      Tree *holder = tree_new(a->arena);
      tree_add_null(holder, "");
      return holder->first;
    }
    return string_equal(expression->string, "$layer_count")
               ? evaluate_layer_count(a)
               : evaluate_key(a, expression->string + 1);
  }
  if (expression->kind != TREE_MAP || !expression->first) {
    return expression;
  }
  for (int i = 0; i < COUNT_OF(operators); i++) {
    if (string_equal(expression->first->key, operators[i].name)) {
      return operators[i].evaluate(a, expression);
    }
  }
  Tree *map = tree_new(a->arena);
  for (const Tree *item = expression->first; item; item = item->next) {
    const Tree *value = architecture_evaluate(a, item);
    if (value) {
      tree_add_shared(map, item->key, value);
    }
  }
  return map;
}

static void index_file(Architecture *a) {
  const char *prefix = string_format(a->arena, "%s.", a->name);
  for (const Tree *key = a->gguf->metadata->first; key; key = key->next) {
    if (string_starts_with(key->key, prefix)) {
      map_put(a->arena, &a->keys, key->key + strlen(prefix), key);
    }
  }
  const TensorList *tensors = &a->gguf->tensors;
  for (int i = 0; i < tensors->count; i++) {
    map_put(a->arena, &a->tensors, tensors->items[i].name, &tensors->items[i].tensor);
  }
}

static bool fail_unknown(const Architecture *a, const Tree *architectures) {
  StringList names = {0};
  for (const Tree *entry = tree_first(architectures); entry; entry = entry->next) {
    list_push(a->arena, &names, entry->key);
  }
  if (!*a->name) {
    return diag_fail(a->diags, a->place, "it has no general.architecture, so it is no model");
  }
  Diagnostic *error = diag_error(
      a->diags, a->place, "the GGUF architecture '%s' is not supported; these are: %s",
      string_head(a->arena, a->name, 40), string_join(a->arena, names.items, names.count, ", "));
  diag_hint(error, "give netc the config.json of the model that it was made from");
  return false;
}

static const Tree *entry_named(const Tree *table, const char *name) {
  const Tree *entry = tree_get(tree_get(table, "shared"), name);
  return entry ? entry : tree_get(tree_get(table, "architectures"), name);
}

static void add_entries(Architecture *a, const Tree *table, const Tree *entry) {
  list_push(a->arena, &a->entries, entry);
  for (const Tree *name = tree_first(tree_get(entry, "like")); name; name = name->next) {
    add_entries(a, table, entry_named(table, name->string));
  }
}

bool architecture_find(Arena *arena, const Gguf *gguf, Diags *diags, Architecture *a) {
  *a = (Architecture){.arena = arena,
                      .diags = diags,
                      .gguf = gguf,
                      .layer = -1,
                      .place = span_of_file(diags->arena, gguf->path),
                      .name = tree_get_string(gguf->metadata, "general.architecture")};
  const EmbeddedFile *file = embedded_file("gguf.yaml");
  Source *source = NEW(diags->arena, Source);
  *source = (Source){file->path, file->text, file->length};
  const Tree *table = yaml_read(arena, diags, source, TABLE_DEPTH);
  const Tree *architectures = tree_get(table, "architectures");
  const Tree *entry = tree_get(architectures, a->name);
  if (!entry) {
    return fail_unknown(a, architectures);
  }
  index_file(a);
  const Tree *instead = architecture_evaluate(a, tree_get(entry, "instead"));
  add_entries(a, table, instead ? entry_named(table, instead->string) : entry);
  return !a->failed;
}
