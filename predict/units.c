#include "predict/units.h"

#include "support/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *text;
  double factor;
} Prefix;

// In each list those that are written come first, from small to large, up to `written`.
static const Prefix decimal[] = {{"", 1},        {"k", 1e3},     {"M", 1e6},     {"G", 1e9},
                                 {"T", 1e12},    {"P", 1e15},    {"K", 1e3},     {"Ki", 0x1p10},
                                 {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {0}};
static const Prefix binary[] = {
    {"", 1},    {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40},
    {"k", 1e3}, {"K", 1e3},     {"M", 1e6},     {"G", 1e9},     {"T", 1e12},
    {0}};
static const Prefix fractions[] = {{"p", 1e-12}, {"n", 1e-9}, {"u", 1e-6}, {"m", 1e-3},
                                   {"", 1},      {"µ", 1e-6}, {0}};

static const struct {
  const char *example;
  const Prefix *prefixes;
  int written;
  const char *units[7]; // The first is written.
} quantities[] = {
    [QUANTITY_RATE] = {"19.5 TFLOP/s",
                       decimal,
                       6,
                       {"FLOP/s", "FLOPS", "FLOPs", "OP/s", "OPS", "OPs"}},
    [QUANTITY_BANDWIDTH] = {"900 GB/s", decimal, 6, {"B/s"}},
    [QUANTITY_BYTES] = {"16 GiB", binary, 5, {"B"}},
    [QUANTITY_SECONDS] = {"12 ps", fractions, 5, {"s"}},
};

bool quantity_parse(const char *text, Quantity quantity, double *value) {
  char *rest;
  double number = strtod(text, &rest);
  if (rest == text) {
    return false;
  }
  rest += string_starts_with(rest, "\xc2\xa0")
              ? 2
              : strspn(rest, " "); // Pasted text has no-break spaces.
  for (const Prefix *prefix = quantities[quantity].prefixes; prefix->text; prefix++) {
    for (const char *const *unit = quantities[quantity].units; *unit; unit++) {
      if (string_starts_with(rest, prefix->text) &&
          string_equal(rest + strlen(prefix->text), *unit)) {
        *value = number * prefix->factor;
        return isfinite(*value);
      }
    }
  }
  return false;
}

const char *quantity_text(Arena *arena, double value, Quantity quantity) {
  const Prefix *prefix = quantities[quantity].prefixes;
  for (int i = 1; i < quantities[quantity].written && value >= prefix[1].factor; i++) {
    prefix++;
  }
  // Sizes choose tiles, so they must come back as they were.
  return string_format(arena, "%.*g %s%s", quantity == QUANTITY_BYTES ? 15 : 4,
                       value / prefix->factor, prefix->text, quantities[quantity].units[0]);
}

const char *quantity_example(Quantity quantity) {
  return quantities[quantity].example;
}
