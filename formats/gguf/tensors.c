// Gives a GGUF file's tensors the names and shapes that they have in transformers.
#include "formats/gguf/architecture.h"

#include <stdlib.h>

// "blk.3.ffn_up.7.weight" has the pattern "blk.N.ffn_up.E", two numbers and the ending ".weight".
typedef struct {
  const char *pattern, *ending;
  const char *layer, *expert;
} Name;

static Name parse_name(Arena *arena, const char *text) {
  const char *dot = strrchr(text, '.');
  bool has_ending = string_ends_with(text, ".weight") || string_ends_with(text, ".bias");
  Name name = {.ending = has_ending ? dot : text + strlen(text)};
  Text pattern = text_new(arena);
  for (const char *part = text; part < name.ending; part += strcspn(part, ".") + 1) {
    size_t length = strcspn(part, ".");
    text_add(&pattern, part > text ? "." : "");
    if (length > 0 && strspn(part, "0123456789") == length) {
      text_add(&pattern, name.layer ? "E" : "N");
      *(name.layer ? &name.expert : &name.layer) = string_copy(arena, part, length);
    } else {
      text_add_bytes(&pattern, part, length);
    }
  }
  name.pattern = pattern.bytes;
  return name;
}

static const char *fill_pattern(Arena *arena, const char *pattern, Name name) {
  return numbered_name(arena, pattern, name.layer, name.expert, name.ending);
}

// A rule for the whole name gives a whole name, so the ending is then dropped.
static const Tree *find_rule(const Architecture *a, Name *name) {
  const char *whole = string_format(a->arena, "%s%s", name->pattern, name->ending);
  for (int i = 0; i < a->entries.count; i++) {
    const Tree *rules = tree_get(a->entries.items[i], "tensors");
    const Tree *rule = tree_get(rules, whole);
    name->ending = rule ? "" : name->ending;
    rule = rule ? rule : tree_get(rules, name->pattern);
    if (rule) {
      return rule;
    }
  }
  return NULL;
}

// One rule, as it is applied to one of the file's tensors.
typedef struct {
  Architecture *a;
  const Tree *rule;
  const NamedTensor *named;
  Translation translation; // Of a stack of experts, this is the first.
  int64_t experts;         // 0 if it is no stack.
  size_t strides[MOST_PARTS_OF_TENSOR];
  Type type;
} Work;

// This is no error until a model asks for the tensor under transformers' name. One note is enough
// to explain that error.
static bool fail_tensor(const Work *work, const char *message) {
  Architecture *a = work->a;
  if (!a->failed) {
    diag_note(a->diags, span_of_tensor(a->diags->arena, work->named->file, work->named->name), "%s",
              message);
  }
  a->failed = true;
  return false;
}

// -2 if the expression gives no integer from -1 up.
static int64_t size_from(const Work *work, const Tree *expression, int64_t absent) {
  if (!expression) {
    return absent;
  }
  // A fault here costs only this translation, so it must record no error.
  bool had_failed = work->a->failed;
  work->a->failed = true;
  const Tree *value = architecture_evaluate(work->a, expression);
  work->a->failed = had_failed;
  bool is_size = value && value->kind == TREE_INTEGER && value->integer >= -1 &&
                 wide_fits_int64(value->integer);
  return is_size ? (int64_t)value->integer : -2;
}

static bool fail_sizes(const Work *work) {
  Arena *arena = work->a->arena;
  return fail_tensor(work, string_format(arena, "its shape %s does not go with the file's keys",
                                         shape_text(arena, work->named->tensor.type.shape)));
}

static bool add_part(Work *work, const char *name, Tensor tensor, bool is_stack) {
  Shape *shape = &tensor.type.shape;
  int64_t count = shape_element_count(*shape);
  if (shape->rank < 1 + is_stack || count < 1 || count >> 56 != 0 ||
      (is_stack && work->experts && work->experts != shape_extent(*shape, 0))) {
    return fail_sizes(work);
  }
  if (is_stack) {
    work->experts = shape_extent(*shape, 0);
    *shape = shape_range(*shape, 1, shape->rank);
  }
  work->strides[work->translation.part_count] = tensor_bytes(tensor);
  work->translation.parts[work->translation.part_count++] = (StoredPart){name, tensor};
  return true;
}

static bool take_rows(Work *work) {
  const Tree *from = tree_get(work->rule, "from_row"), *before = tree_get(work->rule, "before_row");
  if (!from && !before) {
    return true;
  }
  Tensor *tensor = &work->translation.parts[0].tensor;
  Shape *shape = &tensor->type.shape;
  int64_t rows = shape_extent(*shape, 0);
  int64_t start = size_from(work, from, 0), end = size_from(work, before, rows);
  if (shape->rank != 2 || start < 0 || end <= start || end > rows) {
    return fail_sizes(work);
  }
  tensor->data =
      (const uint8_t *)tensor->data + tensor_bytes(*tensor) / (size_t)rows * (size_t)start;
  *shape = shape_with(work->a->arena, *shape, 0, size_of(end - start));
  return true;
}

static bool find_parts(Work *work, Name name, bool is_stack) {
  if (!add_part(work, work->named->name, work->named->tensor, is_stack) || !take_rows(work)) {
    return false;
  }
  work->type = work->translation.parts[0].tensor.type;
  if (!tree_get(work->rule, "and")) {
    return true;
  }
  Arena *arena = work->a->arena;
  const char *other = fill_pattern(arena, tree_get_string(work->rule, "and"), name);
  const Tensor *tensor = map_get(&work->a->tensors, other);
  if (!tensor || !dtype_is_float(tensor->type.dtype) || type_format(tensor->type)->bits == 0) {
    return fail_tensor(work, string_format(arena, "it needs %s, in a known type of floats", other));
  }
  if (!add_part(work, other, *tensor, is_stack)) {
    return false;
  }
  // llama.cpp chooses a format for each of the two.
  if (type_format(tensor->type) != type_format(work->type)) {
    StorageFormat *mixed = COPY_ARRAY(arena, StorageFormat, type_format(work->type), 1);
    mixed->tensor_bytes = (int64_t)(work->strides[0] + work->strides[1]);
    work->type.format = mixed;
  }
  return true;
}

static bool read_turns(const Work *work, const char *key, int64_t extent, Turns *turns) {
  const Tree *given = tree_get(work->rule, key);
  if (!given) {
    return true;
  }
  for (int i = 0; i < work->a->entries.count && given->kind == TREE_STRING; i++) {
    const Tree *order = tree_get(tree_get(work->a->entries.items[i], "orders"), given->string);
    given = order ? order : given;
  }
  *turns = (Turns){.start = size_from(work, tree_get(given, "start"), 0),
                   .blocks = size_from(work, tree_get(given, "blocks"), 1),
                   .groups = size_from(work, tree_get(given, "groups"), 1)};
  for (const Tree *piece = tree_first(tree_get(given, "pieces"));
       piece && turns->piece_count < MOST_PIECES; piece = piece->next) {
    turns->pieces[turns->piece_count++] = size_from(work, piece, 0);
  }
  return turns_fit(turns, extent) || fail_sizes(work);
}

static bool measure_matrix(const Work *work, Rearrangement *how) {
  for (int i = 0; i < work->translation.part_count; i++) {
    Shape shape = work->translation.parts[i].tensor.type.shape;
    int axis = i == 0 && how->transposed_blocks ? -2 : -1;
    int64_t columns = shape.rank > 1 ? shape_extent(shape, axis) : 1;
    if (shape.rank < -axis || (i > 0 && columns != how->columns)) {
      return fail_sizes(work);
    }
    how->columns = columns;
    how->rows += shape_element_count(shape) / columns;
  }
  return true;
}

static bool read_rearrangement(Work *work) {
  const Tree *rule = work->rule;
  Arena *arena = work->a->arena;
  Shape *shape = &work->type.shape;
  Rearrangement how = {.transposed_blocks = tree_get_bool(rule, "transposed_blocks"),
                       .transposed = tree_get_bool(rule, "transposed") && shape->rank > 1,
                       .offset = tree_get_number(rule, "offset"),
                       .negated_exp = tree_get_bool(rule, "negated_exp")};
  if (!measure_matrix(work, &how) || !read_turns(work, "rows", how.rows, &how.row_order) ||
      !read_turns(work, "columns", how.columns, &how.column_order)) {
    return false;
  }
  if (work->translation.part_count > 1 || how.row_order.groups || how.column_order.groups ||
      how.transposed || how.offset != 0 || how.negated_exp) {
    work->translation.how = COPY_ARRAY(arena, Rearrangement, &how, 1);
    Size rows = size_of(how.rows), columns = size_of(how.columns);
    *shape = shape_copy(arena, shape->rank == 1 ? SHAPE(rows)
                               : how.transposed ? SHAPE(columns, rows)
                                                : SHAPE(rows, columns));
  }
  return true;
}

static bool reshape(Work *work) {
  const Tree *sizes = tree_get(work->rule, "shape");
  if (!sizes) {
    return true;
  }
  int64_t rest = shape_element_count(work->type.shape);
  Size *dims = NEW_ARRAY(work->a->arena, Size, sizes->count), *open = NULL, *dim = dims;
  for (const Tree *size = sizes->first; size; size = size->next, dim++) {
    int64_t extent = size_from(work, size, 0);
    if (extent == -1 && !open) {
      open = dim;
    } else if (extent < 1 || rest % extent != 0) {
      return fail_sizes(work);
    } else {
      *dim = size_of(extent);
      rest /= extent;
    }
  }
  if (!open) {
    return fail_sizes(work);
  }
  *open = size_of(rest);
  work->type.shape = (Shape){sizes->count, dims};
  return true;
}

static bool add_translations(Architecture *a, const Tree *rule, Name name, const NamedTensor *named,
                             TensorList *tensors, const Limits *limits) {
  const char *pattern = rule->kind == TREE_MAP ? tree_get_string(rule, "name") : rule->string;
  bool is_stack = strstr(pattern, ".E.") && !name.expert;
  Work work = {.a = a, .rule = rule, .named = named};
  if (!find_parts(&work, name, is_stack) || !read_rearrangement(&work) || !reshape(&work)) {
    return true;
  }
  int64_t count = is_stack ? work.experts : 1;
  if (!limit_check(limits, LIMIT_GGUF_ENTRIES, (Wide)tensors->count + count, a->diags, a->place)) {
    return false;
  }
  for (int64_t i = 0; i < count; i++) {
    name.expert = is_stack ? wide_text(a->arena, i) : name.expert;
    Translation *each = COPY_ARRAY(a->arena, Translation, &work.translation, 1);
    for (int p = 0; p < each->part_count; p++) {
      each->parts[p].tensor.data =
          (const uint8_t *)each->parts[p].tensor.data + (size_t)i * work.strides[p];
    }
    list_push(a->arena, tensors,
              (NamedTensor){.name = fill_pattern(a->arena, pattern, name),
                            .tensor = {work.type, each->parts[0].tensor.data},
                            .file = named->file,
                            .translation = each});
  }
  return true;
}

static bool add_tensor(Architecture *a, const NamedTensor *named, TensorList *tensors,
                       const Limits *limits) {
  enum { LONGEST_NAME = 64 }; // GGUF's own limit, which keeps the experts' names short.
  Name name = parse_name(a->arena, named->name);
  const Tree *rule = strlen(named->name) <= LONGEST_NAME ? find_rule(a, &name) : NULL;
  if (rule && rule->kind == TREE_NULL) {
    return true;
  }
  list_push(a->arena, tensors, *named);
  a->layer = name.layer && strlen(name.layer) < 9 ? (int)strtol(name.layer, NULL, 10) : -1;
  if (!rule || rule->kind != TREE_LIST) {
    return !rule || add_translations(a, rule, name, named, tensors, limits);
  }
  bool ok = true;
  for (const Tree *each = rule->first; ok && each; each = each->next) {
    ok = add_translations(a, each, name, named, tensors, limits);
  }
  return ok;
}

bool gguf_tensors(Arena *arena, const Gguf *gguf, TensorList *tensors, Diags *diags,
                  const Limits *limits) {
  // An unknown architecture has no entries, so its tensors only keep their own names.
  Architecture a;
  architecture_find(arena, gguf, &(Diags){.arena = arena}, &a);
  a.diags = diags;
  a.place = span_of_file(diags->arena, gguf->path);
  bool ok = true;
  for (int i = 0; ok && i < gguf->tensors.count; i++) {
    ok = add_tensor(&a, &gguf->tensors.items[i], tensors, limits);
  }
  return ok;
}
