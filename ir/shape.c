#include "ir/type.h"

#include "support/text.h"

#include <assert.h>

static int positive_axis(Shape shape, int axis) {
  assert(axis >= -shape.rank && axis < shape.rank);
  return axis < 0 ? axis + shape.rank : axis;
}

Size shape_dim(Shape shape, int axis) {
  return shape.dims[positive_axis(shape, axis)];
}

int64_t shape_extent(Shape shape, int axis) {
  return (int64_t)shape_dim(shape, axis).value;
}

Shape shape_copy(Arena *arena, Shape shape) {
  return (Shape){shape.rank, COPY_ARRAY(arena, Size, shape.dims, shape.rank)};
}

Shape shape_with(Arena *arena, Shape shape, int axis, Size dim) {
  Size *dims = COPY_ARRAY(arena, Size, shape.dims, shape.rank);
  dims[positive_axis(shape, axis)] = dim;
  return (Shape){shape.rank, dims};
}

Shape shape_without(Arena *arena, Shape shape, int axis) {
  axis = positive_axis(shape, axis);
  return shape_join(arena, shape_range(shape, 0, axis), shape_range(shape, axis + 1, shape.rank));
}

Shape shape_insert(Arena *arena, Shape shape, int axis, Size dim) {
  axis = axis < 0 ? axis + shape.rank + 1 : axis;
  Shape front = shape_join(arena, shape_range(shape, 0, axis), SHAPE(dim));
  return shape_join(arena, front, shape_range(shape, axis, shape.rank));
}

Shape shape_from_ints(Arena *arena, Ints dims) {
  Size *sizes = NEW_ARRAY(arena, Size, dims.count);
  for (int i = 0; i < dims.count; i++) {
    sizes[i] = size_of(dims.items[i]);
  }
  return (Shape){dims.count, sizes};
}

Shape shape_range(Shape shape, int begin, int end) {
  assert(0 <= begin && begin <= end && end <= shape.rank);
  return (Shape){end - begin, begin > 0 ? shape.dims + begin : shape.dims};
}

Shape shape_join(Arena *arena, Shape first, Shape second) {
  Size *dims = NEW_ARRAY(arena, Size, first.rank + second.rank);
  for (int i = 0; i < first.rank + second.rank; i++) {
    dims[i] = i < first.rank ? first.dims[i] : second.dims[i - first.rank];
  }
  return (Shape){first.rank + second.rank, dims};
}

Size shape_elements(Calc *calc, Shape shape) {
  // Most shapes are small plain numbers.
  int i = 0;
  int64_t plain = 1;
  for (int64_t next; i < shape.rank && !calc->show_working && !shape.dims[i].polynomial &&
                     !__builtin_mul_overflow(plain, shape.dims[i].value, &next);
       i++) {
    plain = next;
  }
  Size product = size_of(plain);
  for (; i < shape.rank; i++) {
    product = size_mul(calc, product, shape.dims[i]);
  }
  return product;
}

int64_t shape_element_count(Shape shape) {
  Wide product = 1;
  for (int i = 0; i < shape.rank; i++) {
    product = wide_mul(product, shape.dims[i].value);
  }
  return wide_fits_int64(product) ? (int64_t)product : INT64_MAX;
}

bool shape_equal(Shape a, Shape b) {
  if (a.rank != b.rank) {
    return false;
  }
  for (int i = 0; i < a.rank; i++) {
    if (!size_equal(a.dims[i], b.dims[i])) {
      return false;
    }
  }
  return true;
}

bool shape_broadcast(Arena *arena, Shape a, Shape b, Shape *result) {
  if (a.rank < b.rank) {
    return shape_broadcast(arena, b, a, result);
  }
  Size *dims = COPY_ARRAY(arena, Size, a.dims, a.rank);
  for (int i = 0; i < b.rank; i++) {
    Size *dim = &dims[a.rank - b.rank + i];
    Size other = b.dims[i];
    if (size_is(*dim, 1) || (dim->value == 1 && other.value != 1)) {
      *dim = other;
    } else if (other.value != 1 && other.value != dim->value) {
      return false;
    }
  }
  *result = (Shape){a.rank, dims};
  return true;
}

static Size packed_bytes(Calc *calc, int bits, Size elements) {
  return bits < 8 ? size_ceil_div(calc, elements, size_of(8 / bits))
                  : size_times(calc, bits / 8, elements);
}

Size type_bytes(Calc *calc, Type type) {
  const StorageFormat *format = type_format(type);
  Shape shape = type.shape;
  if (format->tensor_bytes) {
    return size_of(format->tensor_bytes);
  }
  if (format->block == 0) {
    return packed_bytes(calc, format->bits, shape_elements(calc, shape));
  }
  Size row = shape_elements(calc, shape.rank > 1 ? shape_range(shape, 1, shape.rank) : shape);
  Size blocks = size_mul(calc, shape.rank > 1 ? shape.dims[0] : size_of(1),
                         size_ceil_div(calc, row, size_of(format->block)));
  if (format->block_bytes) {
    return size_times(calc, format->block_bytes, blocks);
  }
  return size_add(calc, packed_bytes(calc, format->bits, shape_elements(calc, shape)),
                  size_times(calc, format->scale_bytes, blocks));
}

const char *shape_text(Arena *arena, Shape shape) {
  Text text = text_new(arena);
  text_add_char(&text, '[');
  for (int i = 0; i < shape.rank; i++) {
    text_add(&text, i > 0 ? ", " : "");
    text_add(&text, size_text(arena, shape.dims[i]));
  }
  text_add_char(&text, ']');
  return text.bytes;
}

const char *type_text(Arena *arena, Type type) {
  return string_format(arena, "%s%s", dtype_name(type.dtype), shape_text(arena, type.shape));
}

const char *ints_text(Arena *arena, Ints ints) {
  return shape_text(arena, shape_from_ints(arena, ints));
}
