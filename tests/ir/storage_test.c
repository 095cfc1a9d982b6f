// The table of formats. The expected values are those of NumPy, ml_dtypes and the gguf package.
#include "tests/harness.h"

#include "ir/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *name;
  DType dtype;
  double value;
  uint64_t bits;
  double nearest;
} Rounding;

static const Rounding roundings[] = {
    {"f16", DTYPE_F16, 1. / 3, 0x3555, 0.333251953125},
    {"f16, subnormal", DTYPE_F16, -1e-6, 0x8011, -1.0132789611816406e-06},
    {"f16, a tie", DTYPE_F16, 2049, 0x6800, 2048},
    {"f16, the largest", DTYPE_F16, 65519, 0x7bff, 65504},
    {"f16, too large", DTYPE_F16, 65520, 0x7c00, INFINITY},
    {"f16, the smallest", DTYPE_F16, 3e-8, 1, 0x1p-24},
    {"f16, too small", DTYPE_F16, 2.9e-8, 0, 0},
    {"bf16", DTYPE_BF16, 1. / 3, 0x3eab, 0.333984375},
    {"bf16, carried into the exponent", DTYPE_BF16, 65519, 0x4780, 65536},
    {"bf16, too large", DTYPE_BF16, 1e39, 0x7f80, INFINITY},
    {"bf16, NaN", DTYPE_BF16, NAN, 0x7fc0, NAN},
    {"f8", DTYPE_F8, 1. / 3, 0x2b, 0.34375},
    {"f8, the smallest", DTYPE_F8, 0.001, 1, 0.001953125},
    {"f8, the largest", DTYPE_F8, 464, 0x7e, 448},
    {"f8, too large", DTYPE_F8, 465, 0x7f, NAN},
    {"f8, infinite", DTYPE_F8, INFINITY, 0x7f, NAN},
    {"i4 saturates", DTYPE_I4, -9.5, 8, -8},
    {"u8 truncates", DTYPE_U8, 254.9, 254, 254},
    {"u64 saturates", DTYPE_U64, 1e30, UINT64_MAX, 0x1p64},
    {"i32 of NaN", DTYPE_I32, NAN, 0, 0},
};

static void rounds(void **state) {
  const Rounding *row = *state;
  uint64_t bits = 0;
  element_set_real(row->dtype, &bits, 0, row->value);
  assert_int_equal(bits, row->bits);
  double nearest = element_as_real(row->dtype, &bits, 0);
  assert_true(nearest == row->nearest || (isnan(nearest) && isnan(row->nearest)));
}

// A bf16 is the upper half of an f32. So many go the quick way that checkpoints take.
static void widens_every_bf16(void **state) {
  (void)state;
  enum { COUNT = 2 << 16 };
  uint16_t *halves = NEW_ARRAY(test_arena(), uint16_t, COUNT);
  float *singles = NEW_ARRAY(test_arena(), float, COUNT);
  for (int i = 0; i < COUNT; i++) {
    halves[i] = (uint16_t)i;
  }
  elements_convert(DTYPE_BF16, halves, DTYPE_F32, singles, COUNT);
  for (int i = 0; i < COUNT; i++) {
    float expected;
    memcpy(&expected, (uint16_t[]){0, halves[i]}, sizeof expected);
    assert_true(singles[i] == expected || (isnan(singles[i]) && isnan(expected)));
  }
}

enum { ELEMENTS = 64, PLACES = 6 };
static const int places[PLACES] = {0, 15, 16, 31, 33, 62};

typedef struct {
  const char *name, *hex;
  float expected[PLACES];
} Blocks;

static const Blocks blocks[] = {
    {"q8_0",
     "b4221f2a1b0e29330a0b3d2ef5185019e73457f7eb5848d4067622bf347feec46a6a"
     "8c26dcf44d1ccb1457f8cb3b4cd3e15b2db9086cffb43964cfca6542aaf67f0d9e31",
     {0.40585327F, 0.68078613F, 1.1390076F, 1.3877563F, -0.30688477F, -2.5062256F}},
    {"q4_0",
     "a7b23695962735b5871764c5590793c61a157fb67a1983d64b27b3b92b44d39b0a72e55c",
     {0.41577148F, 0.62365723F, 1.0394287F, 1.4552002F, -0.40600586F, -2.4360352F}},
    {"q4_1",
     "5a31c4bac74837c6b82956e68a0994f74b07d3d9263609c174e66c28a3d83c36d3ba1c64f47d0aa2",
     {0.32495117F, 0.65942383F, 1.1611328F, 1.3283691F, -0.21191406F, -2.5175781F}},
};

static void decodes_blocks(void **state) {
  const Blocks *row = *state;
  size_t size = strlen(row->hex) / 2;
  uint8_t *data = NEW_ARRAY(test_arena(), uint8_t, size);
  for (size_t i = 0; i < size; i++) {
    data[i] = (uint8_t)strtol(string_copy(test_arena(), row->hex + 2 * i, 2), NULL, 16);
  }
  Tensor tensor = {
      {DTYPE_F32, SHAPE(size_of(2), size_of(ELEMENTS / 2)), storage_format_named(row->name)}, data};
  assert_int_equal(tensor_bytes(tensor), size);
  assert_int_equal(type_bytes(&(Calc){.arena = test_arena()}, tensor.type).value, size);
  const float *decoded = tensor_convert(test_arena(), tensor, DTYPE_F32).data;
  for (int i = 0; i < PLACES; i++) {
    assert_true(decoded[places[i]] == row->expected[i]);
  }
}

static void decodes_groups(void **state) {
  (void)state;
  // The scales 0.5 and 2, each before its two elements.
  const uint8_t data[] = {0x00, 0x38, 0xf3, 0x00, 0x40, 0x78};
  Tensor tensor = {{DTYPE_F32, SHAPE(size_of(4)),
                    storage_format_grouped(test_arena(), &storage_formats[DTYPE_I4], 2)},
                   data};
  const float expected[] = {1.5F, -0.5F, -16, 14};
  assert_memory_equal(tensor_convert(test_arena(), tensor, DTYPE_F32).data, expected,
                      sizeof expected);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(widens_every_bf16),
                                     cmocka_unit_test(decodes_groups)};
  return run_rows(rounds, roundings) + run_rows(decodes_blocks, blocks) +
         cmocka_run_group_tests(tests, NULL, NULL);
}
