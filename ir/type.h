// Shapes, and the types of tensors.
#pragma once

#include "ir/sizes/size.h"
#include "ir/storage.h"

// Room for the rank limit and for the axes that a decomposition adds.
enum { MAX_RANK = 24 };

typedef struct {
  int rank;
  const Size *dims;
} Shape;

typedef struct {
  DType dtype; // What ops compute on.
  Shape shape;
  const StorageFormat *format; // How it lies in memory; null for one `dtype` after another.
} Type;

static inline Type type_of(DType dtype, Shape shape) {
  return (Type){.dtype = dtype, .shape = shape};
}

static inline const StorageFormat *type_format(Type type) {
  return type.format ? type.format : &storage_formats[type.dtype];
}

// Integers that are never symbolic, such as strides and axes.
typedef struct {
  int count;
  const int64_t *items;
} Ints;

typedef struct {
  int count;
  const double *items;
} Reals;

// Literals that live until the end of the block. A node copies the lists in its attributes.
#define SHAPE(...) ((Shape){COUNT_OF(((Size[]){__VA_ARGS__})), (Size[]){__VA_ARGS__}})
#define INTS(...) ((Ints){COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__}})

// In these, a negative axis counts from the end.
Size shape_dim(Shape shape, int axis);
int64_t shape_extent(Shape shape, int axis); // At the current settings.
Shape shape_with(Arena *arena, Shape shape, int axis, Size dim);
Shape shape_without(Arena *arena, Shape shape, int axis);

Shape shape_copy(Arena *arena, Shape shape);
Shape shape_from_ints(Arena *arena, Ints dims);
// The axes from `begin` up to, but without, `end`.
Shape shape_range(Shape shape, int begin, int end);
Shape shape_join(Arena *arena, Shape first, Shape second);
Shape shape_insert(Arena *arena, Shape shape, int axis, Size dim);
Size shape_elements(Calc *calc, Shape shape);
// At the current settings, and at most INT64_MAX.
int64_t shape_element_count(Shape shape);
bool shape_equal(Shape a, Shape b);
// NumPy's rule. False if the shapes do not broadcast.
bool shape_broadcast(Arena *arena, Shape a, Shape b, Shape *result);

// Blocks do not run from one position on the first axis into the next.
Size type_bytes(Calc *calc, Type type);

const char *shape_text(Arena *arena, Shape shape); // "[1, 3, 224, 224]"
const char *type_text(Arena *arena, Type type);    // "f32[1, 3, 224, 224]"
const char *ints_text(Arena *arena, Ints ints);
