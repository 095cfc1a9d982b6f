// Elements are reached through memcpy, since a file's data need not be aligned.
#include "ir/tensor.h"

#include <math.h>
#include <string.h>

static uint64_t load_bits(DType dtype, const void *data, int64_t index) {
  const uint8_t *bytes = data;
  int width = dtype_bits(dtype) / 8;
  if (width == 0) {
    return bytes[index / 2] >> index % 2 * 4 & 0xf;
  }
  uint64_t bits = 0;
  memcpy(&bits, bytes + index * width, (size_t)width);
  return bits;
}

static void store_bits(DType dtype, void *data, int64_t index, uint64_t bits) {
  uint8_t *bytes = data;
  int width = dtype_bits(dtype) / 8;
  if (width == 0) {
    int shift = index % 2 ? 4 : 0;
    bytes[index / 2] = (uint8_t)((bytes[index / 2] & ~(0xfU << shift)) | (bits & 0xf) << shift);
  } else {
    memcpy(bytes + index * width, &bits, (size_t)width);
  }
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "netc's targets are little-endian");

typedef union {
  uint32_t bits;
  float value;
} Single;

typedef union {
  uint64_t bits;
  double value;
} Double;

static float from_half(uint32_t half) {
  uint32_t sign = (half & 0x8000) << 16;
  uint32_t shifted = (half & 0x7fff) << 13;
  if ((half & 0x7c00) == 0x7c00) {
    return (Single){.bits = sign | 0x7f800000 | shifted}.value;
  }
  if ((half & 0x7c00) == 0) {
    return (float)(half & 0x3ff) * (sign ? -0x1p-24F : 0x1p-24F);
  }
  return (Single){.bits = sign | (shifted + ((127 - 15) << 23))}.value;
}

static uint64_t to_half(double value) {
  uint64_t sign = signbit(value) ? 0x8000 : 0;
  double size = fabs(value);
  if (!(size < 65520)) {
    return sign | (isnan(value) ? 0x7e00 : 0x7c00);
  }
  int exponent = size < 0x1p-14 ? -14 : ilogb(size);
  // The leading 1 of a normal number, and any carry from rounding, add to the exponent's field.
  return sign | (((uint64_t)(exponent + 14) << 10) + (uint64_t)rint(ldexp(size, 10 - exponent)));
}

static uint64_t to_bfloat(double value) {
  uint32_t bits = (Single){.value = (float)value}.bits;
  return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

double element_as_real(DType dtype, const void *data, int64_t index) {
  uint64_t bits = load_bits(dtype, data, index);
  switch (dtype) {
  case DTYPE_F64:
    return (Double){.bits = bits}.value;
  case DTYPE_F32:
    return (Single){.bits = (uint32_t)bits}.value;
  case DTYPE_BF16:
    return (Single){.bits = (uint32_t)bits << 16}.value;
  case DTYPE_F16:
    return from_half((uint32_t)bits);
  case DTYPE_U64:
    return (double)bits;
  default:
    return (double)element_as_integer(dtype, data, index);
  }
}

// Truncates and saturates.
static int64_t real_to_integer(DType dtype, double value) {
  int unused = 64 - dtype_bits(dtype);
  if (isnan(value)) {
    return 0;
  }
  if (!dtype_is_signed(dtype)) {
    uint64_t largest = UINT64_MAX >> unused;
    return (int64_t)(value <= 0 ? 0 : value >= (double)largest ? largest : (uint64_t)value);
  }
  int64_t largest = INT64_MAX >> unused;
  if (value <= (double)(-largest - 1)) {
    return -largest - 1;
  }
  return value >= (double)largest ? largest : (int64_t)value;
}

int64_t element_as_integer(DType dtype, const void *data, int64_t index) {
  if (dtype_is_float(dtype)) {
    return real_to_integer(DTYPE_I64, element_as_real(dtype, data, index));
  }
  uint64_t bits = load_bits(dtype, data, index);
  int unused = 64 - dtype_bits(dtype);
  if (dtype == DTYPE_BOOL) {
    return bits != 0;
  }
  return dtype_is_signed(dtype) ? (int64_t)(bits << unused) >> unused : (int64_t)bits;
}

static uint64_t real_to_bits(DType dtype, double value) {
  switch (dtype) {
  case DTYPE_F64:
    return (Double){.value = value}.bits;
  case DTYPE_F32:
    return (Single){.value = (float)value}.bits;
  case DTYPE_BF16:
    return to_bfloat(value);
  case DTYPE_F16:
    return to_half(value);
  case DTYPE_BOOL:
    return value != 0;
  default:
    return (uint64_t)real_to_integer(dtype, value);
  }
}

void element_set_real(DType dtype, void *data, int64_t index, double value) {
  store_bits(dtype, data, index, real_to_bits(dtype, value));
}

void element_set_integer(DType dtype, void *data, int64_t index, int64_t value) {
  bool by_value = dtype_is_float(dtype) || dtype == DTYPE_BOOL;
  store_bits(dtype, data, index, by_value ? real_to_bits(dtype, (double)value) : (uint64_t)value);
}

// Checkpoints often hold billions of these.
static void widen_16_bit_floats(DType from, const uint8_t *source, float *destination,
                                int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    uint16_t bits;
    memcpy(&bits, source + 2 * i, sizeof bits);
    destination[i] =
        from == DTYPE_F16 ? from_half(bits) : (Single){.bits = (uint32_t)bits << 16}.value;
  }
}

void elements_convert(DType from, const void *source, DType to, void *destination, int64_t count) {
  if (count > 0 && from == to && from != DTYPE_BOOL) {
    memcpy(destination, source, (size_t)(((Wide)count * dtype_bits(from) + 7) / 8));
  } else if (to == DTYPE_F32 && (from == DTYPE_F16 || from == DTYPE_BF16)) {
    widen_16_bit_floats(from, source, destination, count);
  } else if (dtype_is_float(from) || dtype_is_float(to)) {
    for (int64_t i = 0; i < count; i++) {
      element_set_real(to, destination, i, element_as_real(from, source, i));
    }
  } else {
    for (int64_t i = 0; i < count; i++) {
      element_set_integer(to, destination, i, element_as_integer(from, source, i));
    }
  }
}

size_t tensor_bytes(Tensor tensor) {
  Wide bits = (Wide)shape_element_count(tensor.type.shape) * dtype_bits(tensor.type.dtype);
  return bits / 8 < INT64_MAX ? (size_t)((bits + 7) / 8) : INT64_MAX;
}

Tensor tensor_convert(Arena *arena, Tensor tensor, DType dtype) {
  if (tensor.type.dtype == dtype) {
    return tensor;
  }
  Tensor converted = {{dtype, tensor.type.shape}, NULL};
  void *data = arena_alloc(arena, tensor_bytes(converted), 1);
  elements_convert(tensor.type.dtype, tensor.data, dtype, data,
                   shape_element_count(tensor.type.shape));
  converted.data = data;
  return converted;
}
