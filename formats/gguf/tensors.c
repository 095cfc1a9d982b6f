// Gives a GGUF file's tensors the names and shapes that they have in transformers.
#include "formats/gguf/architecture.h"

// "blk.3.ffn_up.7.weight" has the pattern "blk.N.ffn_up.E", two numbers and the ending ".weight".
typedef struct {
  const char *pattern, *ending;
  const char *layer, *expert;
} Name;

static Name parse_name(Arena *arena, const char *text) {
  const char *dot = strrchr(text, '.');
  Name name = {.ending = dot ? dot : text + strlen(text)};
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

// transformers' names have no capitals of their own.
static const char *fill_pattern(Arena *arena, const char *pattern, Name name) {
  Text text = text_new(arena);
  for (const char *c = pattern; *c; c++) {
    const char *number = *c == 'N' ? name.layer : *c == 'E' ? name.expert : NULL;
    text_add_bytes(&text, number ? number : c, number ? strlen(number) : 1);
  }
  text_add(&text, name.ending);
  return text.bytes;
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

// This is no error until a model asks for the tensor under transformers' name. One note is enough
// to explain that error.
static bool fail_tensor(Architecture *a, const NamedTensor *named, const char *message) {
  if (!a->failed) {
    diag_note(a->diags, span_of_tensor(a->diags->arena, named->file, named->name), "%s", message);
  }
  a->failed = true;
  return false;
}

static bool find_odd_rows(Architecture *a, const NamedTensor *even, int rank, Translation *how) {
  const Tensor *odd = map_get(&a->tensors, how->odd_name);
  Type type = even->tensor.type;
  if (!odd || rank < 1 || !shape_equal(odd->type.shape, type.shape) ||
      type_format(odd->type) != type_format(type)) {
    return fail_tensor(
        a, even,
        string_format(a->arena, "netc needs %s to have the same shape and type", how->odd_name));
  }
  how->odd_data = odd->data;
  return true;
}

static bool count_heads(Architecture *a, const Tree *expression, const NamedTensor *named,
                        Shape shape, Translation *how) {
  const Tree *heads = architecture_evaluate(a, expression);
  Wide count = heads && heads->kind == TREE_INTEGER ? heads->integer : 0;
  if (count < 1 || shape.rank == 0 || shape_extent(shape, 0) % (2 * count) != 0) {
    return fail_tensor(
        a, named,
        string_format(a->arena,
                      "its rows cannot be split among the file's count of heads, which is %s",
                      heads ? string_head(a->arena, tree_text(a->arena, heads), 40) : "missing"));
  }
  how->interleaved_heads = (int64_t)count;
  return true;
}

// `shape` is that of the tensor, or of one of its experts, and becomes that in transformers.
static bool translate(Architecture *a, const Tree *rule, Name name, const NamedTensor *named,
                      Shape *shape, Translation *how) {
  *how = (Translation){.stored_name = named->name,
                       .offset = tree_get_number(rule, "offset"),
                       .transposed = tree_get(rule, "transposed") && shape->rank == 2};
  if (tree_get(rule, "odd_rows")) {
    how->odd_name = fill_pattern(a->arena, tree_get_string(rule, "odd_rows"), name);
    if (!find_odd_rows(a, named, shape->rank, how)) {
      return false;
    }
    *shape = shape_with(a->arena, *shape, 0, size_of(2 * shape->dims[0].value));
  }
  const Tree *heads = tree_get(rule, "interleaved_heads");
  if (heads && !count_heads(a, heads, named, *shape, how)) {
    return false;
  }
  if (how->transposed) {
    *shape = shape_copy(a->arena, SHAPE(shape->dims[1], shape->dims[0]));
  }
  if (tree_get(rule, "squeezed") && shape->rank == 1) {
    *shape = shape_insert(a->arena, *shape, 0, size_of(1));
  }
  return true;
}

static bool add_translations(Architecture *a, const Tree *rule, Name name, const NamedTensor *named,
                             TensorList *tensors, const Limits *limits) {
  const char *pattern = rule->kind == TREE_MAP ? tree_get_string(rule, "name") : rule->string;
  Tensor each = named->tensor;
  Shape *shape = &each.type.shape;
  bool is_stack = strchr(pattern, 'E') && !name.expert;
  int64_t count = !is_stack ? 1 : shape->rank > 1 ? shape_extent(*shape, 0) : 0;
  *shape = is_stack && count > 0 ? shape_range(*shape, 1, shape->rank) : *shape;
  size_t stride = tensor_bytes(each);
  Translation how;
  if (!limit_check(limits, LIMIT_GGUF_ENTRIES, (Wide)tensors->count + count, a->diags, a->place)) {
    return false;
  }
  count = translate(a, rule, name, named, shape, &how) ? count : 0;
  for (int64_t i = 0; i < count; i++) {
    name.expert = is_stack ? wide_text(a->arena, i) : name.expert;
    list_push(a->arena, tensors,
              (NamedTensor){fill_pattern(a->arena, pattern, name), each, named->file,
                            .translation = COPY_ARRAY(a->arena, Translation, &how, 1)});
    each.data = (const uint8_t *)each.data + stride;
    how.odd_data = how.odd_data ? (const uint8_t *)how.odd_data + stride : NULL;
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
  return !rule || add_translations(a, rule, name, named, tensors, limits);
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
