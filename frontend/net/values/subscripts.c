// `v[i]` and `v[a:b:c]` on lists and strings, and NumPy's basic indexing on tensors.
#include "frontend/net/evaluator.h"
#include "ir/ops/movement.h"

// An absent bound, or `none`, leaves `*given` false.
static bool evaluate_bound(Evaluator *ev, const Expr *expr, bool *given, Datum *bound) {
  *bound = expr ? evaluate(ev, expr) : NONE;
  *given = bound->kind != DATUM_NONE;
  return ok(*bound);
}

static bool evaluate_step(Evaluator *ev, const Expr *slice, int64_t *step) {
  Span span = span_of(ev, slice);
  bool given;
  Datum value;
  *step = 1;
  if (!evaluate_bound(ev, slice->step, &given, &value) ||
      (given && !to_integer(ev, value, "a slice's step", span, step))) {
    return false;
  }
  return *step != 0 || ok(fail(ev, span, "a slice's step cannot be 0"));
}

// Clamps as Python does. `*position` holds the default.
static bool evaluate_position(Evaluator *ev, const Expr *expr, int64_t length, bool backwards,
                              int64_t *position) {
  bool given;
  Datum value;
  if (!evaluate_bound(ev, expr, &given, &value) ||
      (given && !to_integer(ev, value, "a slice's bound", span_of(ev, expr), position))) {
    return false;
  }
  if (given) {
    int64_t at = *position < 0 ? *position + length : *position;
    *position = at < 0 ? -backwards : at >= length ? length - backwards : at;
  }
  return true;
}

static Datum slice_list(Evaluator *ev, Datum list, const Expr *slice) {
  int64_t step;
  if (!evaluate_step(ev, slice, &step)) {
    return FAILED;
  }
  int64_t start = step < 0 ? list.count - 1 : 0;
  int64_t stop = step < 0 ? -1 : list.count;
  if (!evaluate_position(ev, slice->start, list.count, step < 0, &start) ||
      !evaluate_position(ev, slice->stop, list.count, step < 0, &stop)) {
    return FAILED;
  }
  int64_t distance = step < 0 ? start - stop : stop - start;
  int count = distance > 0 ? (int)((distance - 1) / (step < 0 ? -step : step) + 1) : 0;
  if (step == 1) {
    return datum_list(list.items + start, count);
  }
  Datum *items = new_items(ev, count, span_of(ev, slice));
  for (int i = 0; items && i < count; i++) {
    items[i] = list.items[start + i * step];
  }
  return items ? datum_list(items, count) : FAILED;
}

static Datum index_list(Evaluator *ev, Datum list, const Expr *subscript) {
  const Expr *index = subscript->items.first;
  Span span = span_of(ev, subscript);
  if (subscript->items.count > 1 || index->kind == EXPR_ELLIPSIS) {
    return fail(ev, span, "only a tensor takes several indices or '...'");
  }
  if (index->kind == EXPR_SLICE) {
    return slice_list(ev, list, index);
  }
  Datum value = evaluate(ev, index);
  int64_t at = value.integer;
  if (!ok(value) || (value.kind != DATUM_BOOL && !to_integer(ev, value, "an index", span, &at))) {
    return FAILED;
  }
  if (at < -list.count || at >= list.count) {
    return fail(ev, span, "index %lld is out of range for %s, of length %d", (long long)at,
                datum_describe(ev->arena, list), list.count);
  }
  return list.items[at < 0 ? at + list.count : at];
}

// As a list of characters, which borrow the string's bytes.
static Datum index_string(Evaluator *ev, Datum string, const Expr *subscript) {
  Span span = span_of(ev, subscript);
  Datum *characters = new_items(ev, string.count, span);
  if (!characters) {
    return FAILED;
  }
  int count = 0;
  for (int at = 0; at < string.count; count++) {
    int length = utf8_sequence_length(string.string + at, (size_t)(string.count - at));
    characters[count] = string;
    characters[count].string += at;
    characters[count].count = length ? length : 1;
    at += characters[count].count;
  }
  Datum chosen = index_list(ev, datum_list(characters, count), subscript);
  if (!ok(chosen)) {
    return FAILED;
  }
  Datum parts = as_list(&chosen);
  Text text = text_new(ev->arena);
  for (int i = 0; i < parts.count; i++) {
    text_add_bytes(&text, parts.items[i].string, (size_t)parts.items[i].count);
  }
  return spend(ev, 8, span) ? datum_string(text.bytes) : FAILED;
}

// A tensor's subscript is a slice, then perhaps a lookup by a tensor, then new axes for each
// `none`.
typedef struct {
  SliceAxis axes[MAX_RANK];
  int axis_count, kept; // Of the operand, and of the slice's result.
  bool slices;
  Datum lookup;
  int lookup_axis;
  int new_axes[MAX_RANK], new_count; // Before which of the kept axes.
} Selection;

static bool select_range(Evaluator *ev, const Expr *slice, Selection *s) {
  SliceAxis *axis = &s->axes[s->axis_count++];
  Span span = span_of(ev, slice);
  Datum start;
  Datum stop;
  if (!evaluate_bound(ev, slice->start, &axis->has_start, &start) ||
      !evaluate_bound(ev, slice->stop, &axis->has_stop, &stop) ||
      !evaluate_step(ev, slice, &axis->step) ||
      (axis->has_start && !to_size(ev, start, "a slice's bound", span, &axis->start)) ||
      (axis->has_stop && !to_size(ev, stop, "a slice's bound", span, &axis->stop))) {
    return false;
  }
  s->kept++;
  s->slices = s->slices || axis->has_start || axis->has_stop || axis->step != 1;
  return true;
}

static void select_whole(Selection *s) {
  s->axes[s->axis_count++] = (SliceAxis){.step = 1};
  s->kept++;
}

static bool select_one(Evaluator *ev, const Expr *index, Selection *s) {
  Span span = span_of(ev, index);
  Datum value = evaluate(ev, index);
  if (value.kind == DATUM_TENSOR && !ok(s->lookup)) {
    s->lookup = value;
    s->lookup_axis = s->kept;
    select_whole(s);
    return true;
  }
  SliceAxis *axis = &s->axes[s->axis_count++];
  *axis = (SliceAxis){.step = 1, .has_start = true, .is_index = true};
  s->slices = true;
  return ok(value) && to_size(ev, value, "this index", span, &axis->start);
}

static bool select_axes(Evaluator *ev, Shape shape, const Expr *subscript, Selection *s) {
  Span span = span_of(ev, subscript);
  int ellipses = 0;
  int taken = 0;
  for (const Expr *index = subscript->items.first; index; index = index->sibling) {
    ellipses += index->kind == EXPR_ELLIPSIS;
    taken += index->kind != EXPR_ELLIPSIS && index->kind != EXPR_NONE;
  }
  if (ellipses > 1) {
    return ok(fail(ev, span, "a subscript may hold only one '...'"));
  }
  if (taken > shape.rank) {
    return ok(
        fail(ev, span, "%d indices are too many for %s", taken, shape_text(ev->arena, shape)));
  }
  bool fine = within(ev, LIMIT_RANK, subscript->items.count - taken - ellipses, span);
  for (const Expr *index = subscript->items.first; fine && index; index = index->sibling) {
    if (index->kind == EXPR_ELLIPSIS) {
      for (int i = taken; i < shape.rank; i++) {
        select_whole(s);
      }
    } else if (index->kind == EXPR_NONE) {
      s->new_axes[s->new_count++] = s->kept;
    } else {
      fine = index->kind == EXPR_SLICE ? select_range(ev, index, s) : select_one(ev, index, s);
    }
  }
  return fine;
}

static Datum apply_lookup(Evaluator *ev, Datum x, const Selection *s, Span span) {
  Level level = {.callee = op_index_select.name, .span = span};
  if (!level_enter(ev, &level)) {
    return FAILED;
  }
  const Function *function = op_function(ev, op_index_select.name);
  Datum arguments[] = {x, datum_integer(s->lookup_axis), s->lookup};
  Datum result = function ? run_op(ev, &(Invocation){function, arguments, span}) : FAILED;
  level_leave(ev, &level);
  return result;
}

static Datum apply_new_axes(Evaluator *ev, Datum x, const Selection *s, Span span) {
  ShapeAttrs attrs = {x.tensor->type.shape};
  int shift = ok(s->lookup) ? s->lookup.tensor->type.shape.rank - 1 : 0;
  for (int i = s->new_count - 1; i >= 0; i--) {
    int axis = s->new_axes[i] + (s->new_axes[i] > s->lookup_axis ? shift : 0);
    attrs.shape = shape_insert(ev->arena, attrs.shape, axis, size_of(1));
  }
  return add_numbered_node(ev, &op_reshape, &attrs, &x, 1, span);
}

static Datum index_tensor(Evaluator *ev, Datum x, const Expr *subscript) {
  Span span = span_of(ev, subscript);
  Selection selection = {0};
  Selection *s = &selection;
  if (!select_axes(ev, x.tensor->type.shape, subscript, s)) {
    return FAILED;
  }
  if (s->slices) {
    x = add_numbered_node(ev, &op_slice, &(SliceAttrs){.count = s->axis_count, .axes = s->axes}, &x,
                          1, span);
  }
  if (ok(x) && ok(s->lookup)) {
    x = apply_lookup(ev, x, s, span);
  }
  return ok(x) && s->new_count ? apply_new_axes(ev, x, s, span) : x;
}

static Datum index_record(Evaluator *ev, Datum record, const Expr *subscript) {
  const Expr *index = subscript->items.first;
  Span span = span_of(ev, subscript);
  Datum name = subscript->items.count == 1 ? evaluate(ev, index) : NONE;
  if (ok(name) && name.kind != DATUM_STRING) {
    return fail(ev, span, "a record's index is one string");
  }
  return ok(name) ? record_read(ev, record, name.string, span) : FAILED;
}

Datum apply_subscript(Evaluator *ev, Datum subject, const Expr *subscript) {
  if (subject.kind == DATUM_RECORD) {
    return index_record(ev, subject, subscript);
  }
  if (subject.kind == DATUM_TENSOR) {
    return index_tensor(ev, subject, subscript);
  }
  if (subject.kind == DATUM_LIST || subject.kind == DATUM_STRING) {
    return subject.kind == DATUM_LIST ? index_list(ev, subject, subscript)
                                      : index_string(ev, subject, subscript);
  }
  return fail(ev, span_of(ev, subscript), "cannot index %s", datum_describe(ev->arena, subject));
}
