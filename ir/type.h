// Element types and shapes.
#pragma once

#include "ir/sizes/size.h"

// Room for the rank limit and for the axes that a decomposition adds.
enum { MAX_RANK = 24 };

typedef enum {
  DTYPE_F32,
  DTYPE_F16,
  DTYPE_BF16,
  DTYPE_F64,
  DTYPE_BOOL,
  DTYPE_I4,
  DTYPE_U4,
  DTYPE_I8,
  DTYPE_U8,
  DTYPE_I16,
  DTYPE_U16,
  DTYPE_I32,
  DTYPE_U32,
  DTYPE_I64,
  DTYPE_U64,
  DTYPE_COUNT
} DType;

const char *dtype_name(DType dtype);
bool dtype_parse(const char *name, DType *dtype);
int dtype_bits(DType dtype);
bool dtype_is_float(DType dtype);
bool dtype_is_signed(DType dtype);
// The type of `a + b`, as in PyTorch.
DType dtype_promote(DType a, DType b);
// The type that C has for its values: f32 for narrower floats, and a byte for 4-bit integers.
DType dtype_widened(DType dtype);
// Of a type that fills whole bytes.
size_t dtype_bytes(DType dtype);

typedef struct {
  int rank;
  const Size *dims;
} Shape;

typedef struct {
  DType dtype;
  Shape shape;
} Type;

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

Size type_bytes(Calc *calc, Type type);

const char *shape_text(Arena *arena, Shape shape); // "[1, 3, 224, 224]"
const char *type_text(Arena *arena, Type type);    // "f32[1, 3, 224, 224]"
const char *ints_text(Arena *arena, Ints ints);
