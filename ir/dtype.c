#include "ir/type.h"

#include "support/text.h"

#include <assert.h>

typedef enum { KIND_BOOL, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT } Kind;

static const struct {
  const char *name;
  Kind kind;
  int bits;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_F32] = {"f32", KIND_FLOAT, 32},    [DTYPE_F16] = {"f16", KIND_FLOAT, 16},
    [DTYPE_BF16] = {"bf16", KIND_FLOAT, 16},  [DTYPE_F64] = {"f64", KIND_FLOAT, 64},
    [DTYPE_BOOL] = {"bool", KIND_BOOL, 8},    [DTYPE_I4] = {"i4", KIND_SIGNED, 4},
    [DTYPE_U4] = {"u4", KIND_UNSIGNED, 4},    [DTYPE_I8] = {"i8", KIND_SIGNED, 8},
    [DTYPE_U8] = {"u8", KIND_UNSIGNED, 8},    [DTYPE_I16] = {"i16", KIND_SIGNED, 16},
    [DTYPE_U16] = {"u16", KIND_UNSIGNED, 16}, [DTYPE_I32] = {"i32", KIND_SIGNED, 32},
    [DTYPE_U32] = {"u32", KIND_UNSIGNED, 32}, [DTYPE_I64] = {"i64", KIND_SIGNED, 64},
    [DTYPE_U64] = {"u64", KIND_UNSIGNED, 64},
};

const char *dtype_name(DType dtype) {
  return dtypes[dtype].name;
}

bool dtype_parse(const char *name, DType *dtype) {
  for (int i = 0; i < DTYPE_COUNT; i++) {
    if (string_equal(name, dtypes[i].name)) {
      *dtype = (DType)i;
      return true;
    }
  }
  return false;
}

int dtype_bits(DType dtype) {
  return dtypes[dtype].bits;
}

bool dtype_is_float(DType dtype) {
  return dtypes[dtype].kind == KIND_FLOAT;
}

bool dtype_is_signed(DType dtype) {
  return dtypes[dtype].kind >= KIND_SIGNED;
}

DType dtype_promote(DType a, DType b) {
  if (dtypes[a].kind < dtypes[b].kind) {
    return dtype_promote(b, a);
  }
  if (a == b) {
    return a;
  }
  int a_bits = dtype_bits(a);
  int b_bits = dtype_bits(b);
  if (dtypes[a].kind == dtypes[b].kind) {
    return a_bits == b_bits ? DTYPE_F32 : a_bits > b_bits ? a : b; // f16 and bf16 meet in f32.
  }
  if (dtype_is_float(a) || b == DTYPE_BOOL || a_bits > b_bits) {
    return a;
  }
  // The signed type that holds the unsigned one.
  return b_bits < 8 ? DTYPE_I8 : b_bits < 16 ? DTYPE_I16 : b_bits < 32 ? DTYPE_I32 : DTYPE_I64;
}

DType dtype_widened(DType dtype) {
  switch (dtype) {
  case DTYPE_F16:
  case DTYPE_BF16:
    return DTYPE_F32;
  case DTYPE_I4:
    return DTYPE_I8;
  case DTYPE_U4:
    return DTYPE_U8;
  default:
    return dtype;
  }
}

size_t dtype_bytes(DType dtype) {
  assert(dtype_bits(dtype) % 8 == 0);
  return (size_t)dtype_bits(dtype) / 8;
}
