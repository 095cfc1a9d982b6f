// Reads the parts of a request that are text.
#include "frontend/model.h"

const char *define_value(DefineList defines, const char *name) {
  for (int i = defines.count - 1; i >= 0; i--) {
    if (string_equal(defines.items[i].name, name)) {
      return defines.items[i].value;
    }
  }
  return NULL;
}

bool input_shape_parse(Arena *arena, Define given, Diags *diags, Span span, Shape *shape) {
  LIST(Size) dims = {0};
  for (const char *at = given.value; *at;) {
    size_t length = strcspn(at, "x,");
    Wide extent;
    if (!wide_parse(string_copy(arena, at, length), &extent) || extent < 0 ||
        !wide_fits_int64(extent) || (at[length] && !at[length + 1])) {
      return diag_fail(diags, span, "--shape %s=%s is not of the form 1x3x224x224", given.name,
                       given.value);
    }
    list_push(arena, &dims, size_of(extent));
    at += length + (at[length] != 0);
  }
  *shape = (Shape){dims.count, dims.items};
  return true;
}
