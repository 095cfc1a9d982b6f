// What elaboration may use: steps, memory and stack. Everything that a program can make grow is
// allocated here, after its limit is checked.
#include "frontend/net/evaluator.h"
#include "support/units.h"

#include <string.h>

enum { BYTES_PER_STEP = sizeof(Datum), STEPS_PER_FORMULA = 64 };

Datum fail(Evaluator *ev, Span span, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  diag_error(ev->diags, span, "%s", string_vformat(ev->arena, format, arguments));
  va_end(arguments);
  return FAILED;
}

Datum hint(Evaluator *ev, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  diag_hint(diag_last(ev->diags), "%s", string_vformat(ev->arena, format, arguments));
  va_end(arguments);
  return FAILED;
}

bool fail_stack(Evaluator *ev, Span span) {
  return ok(fail(ev, span,
                 "calls and expressions together nest too deeply: the limit is %s of stack",
                 bytes_text(ev->arena, STACK_BYTES)));
}

Datum *new_items(Evaluator *ev, Wide count, Span span) {
  if (!within(ev, LIMIT_LIST_LENGTH, count, span) || !spend(ev, 1 + (int64_t)count, span)) {
    return NULL;
  }
  return NEW_ARRAY(ev->arena, Datum, count ? count : 1);
}

Datum new_string(Evaluator *ev, const char *string, Wide length, Span span) {
  if (!within(ev, LIMIT_STRING_BYTES, length, span) ||
      !spend(ev, 1 + (int64_t)length / BYTES_PER_STEP, span)) {
    return FAILED;
  }
  char *bytes = arena_alloc(ev->arena, (size_t)length + 1, 1);
  if (string) {
    memcpy(bytes, string, (size_t)length);
  }
  return (Datum){.kind = DATUM_STRING, .count = (int)length, .string = bytes};
}

Datum new_size(Evaluator *ev, Size size, Span span) {
  if (size_overflowed(size)) {
    return ev->request->symbols.count
               ? fail(ev, span, "the result passes 128 bits, or the limit on a formula's terms")
               : fail(ev, span, "the result does not fit in 128 bits");
  }
  if (!size_is_symbolic(size) && wide_fits_int64(size.value)) {
    return datum_integer((int64_t)size.value);
  }
  if (!spend(ev, size_is_symbolic(size) ? STEPS_PER_FORMULA : 2, span)) {
    return FAILED;
  }
  return (Datum){.kind = DATUM_SIZE, .size = COPY_ARRAY(ev->arena, Size, &size, 1)};
}

static int size_class(int count) {
  return count <= 1 ? 0 : 32 - __builtin_clz((unsigned)count - 1);
}

// A spare array holds the next one of its size in its first item.
Datum *borrow(Evaluator *ev, int count) {
  Datum **spare = &ev->spare[size_class(count)];
  Datum *data = *spare;
  ev->steps += count / 8;
  if (!data) {
    return NEW_ARRAY(ev->arena, Datum, (size_t)1 << size_class(count));
  }
  *spare = (Datum *)data->items;
  return memset(data, 0, (size_t)count * sizeof(Datum));
}

void give_back(Evaluator *ev, Datum *data, int count) {
  Datum **spare = &ev->spare[size_class(count)];
  data->items = *spare;
  *spare = data;
}
