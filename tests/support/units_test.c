// Reading and writing numbers with prefixes and units.
#include "support/units.h"
#include "tests/harness.h"

#include <math.h>

typedef struct {
  const char *name;
  const char *value; // Null if it is refused. A percentage is of 1,000.
} AmountCase;

static const AmountCase amounts[] = {
    {"4.2G", "4200000000"},
    {"4.35k", "4350"},
    {"16MiB", "16777216"},
    {"1.5 GiB", "1610612736"},
    {"2MB", "2000000"},
    {"3ki", "3072"},
    {"1EiB", "1152921504606846976"},
    {"1e9", "1000000000"},
    {"25e-1", "2"},
    {"1E", "1000000000000000000"},
    {"25,557,032", "25557032"},
    {"1_000", "1000"},
    {".5K", "500"},
    {"0", "0"},
    {"2.5%", "25"},
    {"300%", "3000"},
    {"73786976294838206465", "73786976294838206465"},
    {"4,2G", NULL},
    {"7B", NULL},
    {"1Y", NULL},
    {"5m", NULL},
    {"-1", NULL},
    {"G", NULL},
    {"", NULL},
    {"1e99", NULL},
    {"1e99999999999", NULL},
    {"1e-99", NULL},
    {"1.2.3", NULL},
    {"inf", NULL},
};

static void amount_is_read(void **state) {
  const AmountCase *row = *state;
  Diags *diags = test_diags();
  Amount amount;
  assert_int_equal(amount_parse(row->name, diags, NOWHERE, &amount), row->value != NULL);
  assert_int_equal(diags->error_count, row->value == NULL);
  if (row->value) {
    assert_string_equal(wide_text(test_arena(), amount_value(amount, 1000)), row->value);
  }
}

typedef struct {
  const char *name;
  Quantity quantity;
  double value;        // 0 if it is refused.
  const char *written; // Null if it is written as it was given.
} QuantityCase;

static const QuantityCase quantities[] = {
    {"19.5 TFLOP/s", QUANTITY_RATE, 19.5e12, NULL},
    {"2KOPS", QUANTITY_RATE, 2000, "2 kFLOP/s"},
    {"1.5e3 TFLOPs", QUANTITY_RATE, 1.5e15, "1.5 PFLOP/s"},
    {"2039\u00a0GB/s", QUANTITY_BANDWIDTH, 2039e9, "2.039 TB/s"},
    {"1 MiB/s", QUANTITY_BANDWIDTH, 1048576, "1.049 MB/s"},
    {"80 GiB", QUANTITY_BYTES, 85899345920, NULL},
    {"+0x10 B", QUANTITY_BYTES, 16, "16 B"},
    {"2 kB", QUANTITY_BYTES, 2000, "1.953125 KiB"},
    {"0.5 ps", QUANTITY_SECONDS, 0.5e-12, NULL},
    {"3 µs", QUANTITY_SECONDS, 3e-6, "3 us"},
    {"2000 s", QUANTITY_SECONDS, 2000, NULL},
    {"80", QUANTITY_BYTES, 0, NULL},
    {"GiB", QUANTITY_BYTES, 0, NULL},
    {"8 mB", QUANTITY_BYTES, 0, NULL},
    {"8 Gb/s", QUANTITY_BANDWIDTH, 0, NULL},
    {"8 GB/s", QUANTITY_RATE, 0, NULL},
    {"2 Ms", QUANTITY_SECONDS, 0, NULL},
    {"1e308 GB", QUANTITY_BYTES, 0, NULL},
};

static void quantity_is_read_and_written(void **state) {
  const QuantityCase *row = *state;
  double value;
  assert_int_equal(quantity_parse(row->name, row->quantity, &value), row->value > 0);
  if (row->value > 0) {
    assert_true(fabs(value / row->value - 1) < 1e-15);
    assert_string_equal(quantity_text(test_arena(), value, row->quantity),
                        row->written ? row->written : row->name);
  }
}

static void numbers_round_to_three_digits(void **state) {
  (void)state;
  assert_string_equal(scaled_text(test_arena(), 999), "999");
  assert_string_equal(scaled_text(test_arena(), 999500), "1.00 M");
  assert_string_equal(scaled_text(test_arena(), 999600), "1.00 M");
  assert_string_equal(scaled_text(test_arena(), -99960), "-100 K");
  assert_string_equal(scaled_text(test_arena(), 1e30), "1e+30");
  assert_string_equal(duration_text(test_arena(), 0.0412), "41.2 µs");
  assert_string_equal(duration_text(test_arena(), 3.1), "3.10 ms");
  assert_string_equal(duration_text(test_arena(), 999.9), "1.00 s");
}

static void bytes_take_binary_prefixes(void **state) {
  (void)state;
  assert_string_equal(bytes_text(test_arena(), 1023), "1023 B");
  assert_string_equal(bytes_text(test_arena(), 1536), "1.5 KiB");
  assert_string_equal(bytes_text(test_arena(), -1048576), "-1.0 MiB");
  assert_string_equal(bytes_text(test_arena(), (Wide)1 << 71), "2048.0 EiB");
  assert_string_equal(bytes_text(test_arena(), WIDE_OVERFLOW), "more than 2^127 B");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_round_to_three_digits),
                                     cmocka_unit_test(bytes_take_binary_prefixes)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(amount_is_read, amounts) +
         run_rows(quantity_is_read_and_written, quantities);
}
