// Turns the values of a description into the fields of an op's attribute struct, by the kinds of
// its parameters.
#include "frontend/described/reader.h"

#include "formats/json.h"
#include "ir/ops/movement.h"

#include <math.h>
#include <string.h>

static bool fail_value(Builder *b, const Tree *tree, const char *what, const char *wanted) {
  return tree ? ir_fail(b, "%s must be %s, not %.80s", what, wanted, tree_text(b->arena, tree))
              : ir_fail(b, "%s is missing", what);
}

bool described_kind(Builder *b, const Tree *tree, const char *what, TreeKind kind) {
  static const char *const names[] = {
      [TREE_NULL] = "null",     [TREE_BOOL] = "true or false", [TREE_INTEGER] = "an integer",
      [TREE_REAL] = "a number", [TREE_STRING] = "a string",    [TREE_LIST] = "a list",
      [TREE_MAP] = "a map"};
  if (tree && tree->kind == kind) {
    return true;
  }
  fail_value(b, tree, what, names[kind]);
  return false;
}

bool described_keys(Builder *b, const Tree *map, const char *what, const char *const *keys) {
  if (!described_kind(b, map, what, TREE_MAP)) {
    return false;
  }
  for (const Tree *entry = tree_first(map); entry; entry = entry->next) {
    const char *const *key = keys;
    while (*key && !string_equal(*key, entry->key)) {
      key++;
    }
    if (!*key) {
      return ir_fail(b, "%s takes no '%s'", what, string_printable(b->arena, entry->key));
    }
  }
  return true;
}

const char *described_string(Builder *b, const Tree *tree, const char *what) {
  return described_kind(b, tree, what, TREE_STRING)
             ? string_copy(b->arena, tree->string, strlen(tree->string))
             : NULL;
}

bool described_integer(Builder *b, const Tree *tree, const char *what, int64_t *integer) {
  if (!described_kind(b, tree, what, TREE_INTEGER)) {
    return false;
  }
  *integer = (int64_t)tree->integer;
  return wide_fits_int64(tree->integer) || fail_value(b, tree, what, "within 64 bits");
}

bool described_number(Builder *b, const Tree *tree, const char *what, Number *number) {
  if (tree && (tree->kind == TREE_INTEGER || tree->kind == TREE_BOOL)) {
    *number = tree->kind == TREE_BOOL ? (Number)tree->truth : (Number)tree->integer;
    return true;
  }
  if (!described_kind(b, tree, what, TREE_REAL)) {
    return false;
  }
  *number = tree->real;
  return true;
}

bool described_flag(Builder *b, const Tree *map, const char *key, bool *flag) {
  const Tree *given = tree_get(map, key);
  if (given && described_kind(b, given, key, TREE_BOOL)) {
    *flag = given->truth;
  }
  return !b->failed;
}

bool described_dtype(Builder *b, const Tree *tree, const char *what, DType *dtype) {
  return described_kind(b, tree, what, TREE_STRING) &&
         (dtype_parse(tree->string, dtype) || fail_value(b, tree, what, "an element type"));
}

static bool to_size(Builder *b, const Tree *tree, const char *what, Size *size) {
  if (!described_kind(b, tree, what, TREE_INTEGER)) {
    return false;
  }
  *size = size_of(tree->integer);
  return true;
}

// Where a list is wanted, null is an empty one and any other scalar a list of itself.
static int item_count(const Tree *tree) {
  return tree->kind == TREE_LIST ? tree->count : tree->kind != TREE_NULL;
}

static const Tree *first_item(const Tree *tree) {
  return tree->kind == TREE_LIST ? tree_first(tree) : tree;
}

static bool to_ints(Builder *b, const Tree *tree, const char *what, Ints *ints) {
  int64_t *items = NEW_ARRAY(b->arena, int64_t, item_count(tree));
  *ints = (Ints){item_count(tree), items};
  const Tree *item = first_item(tree);
  for (int i = 0; i < ints->count && described_integer(b, item, what, &items[i]); i++) {
    item = item->next;
  }
  return !b->failed;
}

static bool to_shape(Builder *b, const Tree *tree, const char *what, Shape *shape) {
  Ints ints;
  bool fine = to_ints(b, tree, what, &ints);
  *shape = shape_from_ints(b->arena, ints);
  return fine;
}

bool described_type(Builder *b, const Tree *map, Type *type) {
  const Tree *shape = tree_get(map, "shape");
  *type = (Type){0};
  return described_dtype(b, tree_get(map, "dtype"), "dtype", &type->dtype) &&
         described_kind(b, shape, "shape", TREE_LIST) && to_shape(b, shape, "shape", &type->shape);
}

// Only a parameter whose default is `none` knows what to do without a number.
static bool to_number(Builder *b, const Tree *tree, const Param *param, Number *number) {
  *number = NAN;
  return (tree->kind == TREE_NULL && param->fallback && string_equal(param->fallback, "none")) ||
         described_number(b, tree, param->name, number);
}

static bool to_real(Builder *b, const Tree *tree, const Param *param, double *real) {
  Number number;
  bool fine = to_number(b, tree, param, &number);
  *real = (double)number;
  return fine;
}

static bool to_reals(Builder *b, const Tree *tree, const Param *param, Reals *reals) {
  double *items = NEW_ARRAY(b->arena, double, item_count(tree));
  *reals = (Reals){item_count(tree), items};
  const Tree *item = first_item(tree);
  for (int i = 0; i < reals->count && to_real(b, item, param, &items[i]); i++) {
    item = item->next;
  }
  return !b->failed;
}

static bool to_choice(Builder *b, const Tree *tree, const Param *param, int *choice) {
  const char *word = tree_text(b->arena, tree);
  for (*choice = 0; param->choices[*choice]; ++*choice) {
    if (string_equal(word, param->choices[*choice])) {
      return true;
    }
  }
  const char *choices = string_join(b->arena, param->choices, *choice, ", ");
  return fail_value(b, tree, param->name, string_format(b->arena, "one of %s", choices));
}

static bool to_padding(Builder *b, const Tree *tree, const char *what, Padding *padding) {
  if (tree->kind != TREE_STRING) {
    return to_shape(b, tree, what, &padding->before);
  }
  padding->mode = string_equal(tree->string, "same")     ? PADDING_SAME
                  : string_equal(tree->string, "causal") ? PADDING_CAUSAL
                                                         : PADDING_EXPLICIT;
  return padding->mode != PADDING_EXPLICIT || string_equal(tree->string, "valid") ||
         fail_value(b, tree, what, "sizes, \"valid\", \"same\" or \"causal\"");
}

static bool set_attribute(Builder *b, const Param *param, const Tree *tree, void *field) {
  const char *what = param->name;
  switch (param->kind) {
  case PARAM_BOOL:
    *(bool *)field = tree->kind == TREE_BOOL && tree->truth;
    return described_kind(b, tree, what, TREE_BOOL);
  case PARAM_INT:
    return described_integer(b, tree, what, field);
  case PARAM_INTS:
    return to_ints(b, tree, what, field);
  case PARAM_SIZE:
    return to_size(b, tree, what, field);
  case PARAM_SIZES:
    return to_shape(b, tree, what, field);
  case PARAM_REAL:
    return to_real(b, tree, param, field);
  case PARAM_NUMBER:
    return to_number(b, tree, param, field);
  case PARAM_REALS:
    return to_reals(b, tree, param, field);
  case PARAM_CHOICE:
    return to_choice(b, tree, param, field);
  case PARAM_STRING:
    *(const char **)field = described_string(b, tree, what);
    return !b->failed;
  case PARAM_DTYPE:
    return described_dtype(b, tree, what, field);
  default:
    return to_padding(b, tree, what, field);
  }
}

// A default that is a literal of `.net` is also one of JSON. Null for one that is a formula.
static const Tree *default_of(Arena *arena, const Param *param) {
  if (!param->fallback) {
    return NULL;
  }
  const char *text = string_equal(param->fallback, "none") ? "null" : param->fallback;
  return json_read(arena, &(Diags){.arena = arena}, &(Source){"", text, strlen(text)},
                   (JsonRules){0});
}

// Each axis is null for all of it, an index, or [start, stop, step].
static bool to_slice_axis(Builder *b, const Tree *tree, SliceAxis *axis) {
  *axis = (SliceAxis){.step = 1, .is_index = tree->kind == TREE_INTEGER};
  Ints bounds;
  if (!to_ints(b, tree, "a slice", &bounds) || tree->kind == TREE_NULL) {
    return !b->failed;
  }
  if (axis->is_index) {
    axis->start = size_of(bounds.items[0]);
    return true;
  }
  if (bounds.count != 3) {
    return fail_value(b, tree, "a slice", "null, an index or [start, stop, step]");
  }
  *axis = (SliceAxis){size_of(bounds.items[0]), size_of(bounds.items[1]), bounds.items[2],
                      .has_start = true, .has_stop = true};
  return true;
}

// The language has syntax for these, so the op table has no parameter.
static bool set_slice(Builder *b, const Tree *given, SliceAttrs *attrs) {
  const Tree *list = tree_get(given, "axes");
  if (!described_kind(b, list, "axes", TREE_LIST) ||
      !described_keys(b, given, "slice", KEYS("axes"))) {
    return false;
  }
  SliceAxis *axes = NEW_ARRAY(b->arena, SliceAxis, list->count);
  *attrs = (SliceAttrs){.count = list->count, .axes = axes};
  for (const Tree *axis = tree_first(list); axis && !b->failed; axis = axis->next) {
    to_slice_axis(b, axis, axes++);
  }
  return !b->failed;
}

static bool is_operand(const Param *param) {
  return param->kind == PARAM_TENSOR || param->kind == PARAM_TENSORS || param->kind == PARAM_REST;
}

void *described_attributes(Builder *b, const OpDef *op, const Tree *given) {
  char *attrs = arena_alloc(b->arena, 1, op->attrs_size + 1);
  if (given && !described_kind(b, given, "attributes", TREE_MAP)) {
    return NULL;
  }
  if (op == &op_slice) {
    return set_slice(b, given, (SliceAttrs *)attrs) ? attrs : NULL;
  }
  StringList names = {0};
  for (const Param *param = op->params; param && param->name && !b->failed; param++) {
    if (is_operand(param)) {
      continue;
    }
    list_push(b->arena, &names, param->name);
    const Tree *value = tree_get(given, param->name);
    value = value ? value : default_of(b->arena, param);
    if (value) {
      set_attribute(b, param, value, attrs + param->offset);
    } else {
      ir_fail(b, "%s needs the attribute '%s'", op->name, param->name);
    }
  }
  list_push(b->arena, &names, NULL);
  return !b->failed && (!given || described_keys(b, given, op->name, names.items)) ? attrs : NULL;
}
