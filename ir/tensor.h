// Tensors with values: row-major, in the host's byte order. One in a format of blocks fills
// them all.
#pragma once

#include "ir/type.h"

#include <float.h>

// A constant for a tensor of any type. A double would round the integers above 2^53.
typedef long double Number;
_Static_assert(LDBL_MANT_DIG >= 64, "a Number must hold every 64-bit integer");

typedef struct {
  Type type;
  const void *data; // Perhaps unaligned, inside a mapped file.
} Tensor;

double element_as_real(DType dtype, const void *data, int64_t index);
int64_t element_as_integer(DType dtype, const void *data, int64_t index);
Number element_as_number(DType dtype, const void *data, int64_t index);
void element_set_real(DType dtype, void *data, int64_t index, double value);
void element_set_integer(DType dtype, void *data, int64_t index, int64_t value);
// Like a real, it saturates.
void element_set_number(DType dtype, void *data, int64_t index, Number value);

void elements_convert(DType from, const void *source, DType to, void *destination, int64_t count);

// False for a format that can only be sized.
bool tensor_can_decode(Tensor tensor);
// Writes its elements one after another, in any format that can be decoded.
void tensor_decode(Tensor tensor, DType dtype, void *destination);
size_t tensor_bytes(Tensor tensor);
// The tensor itself if it has that type.
Tensor tensor_convert(Arena *arena, Tensor tensor, DType dtype);
