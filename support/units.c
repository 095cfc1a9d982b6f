#include "support/units.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *symbol;
  double factor;
  const char *variant; // Another spelling that is read.
} Prefix;

// Each runs from small to large, and ends with a zeroed entry.
static const Prefix fractions[] = {{"p", 1e-12, NULL}, {"n", 1e-9, NULL}, {"u", 1e-6, "µ"},
                                   {"m", 1e-3, NULL},  {"", 1, NULL},     {0}};
static const Prefix decimal[] = {
    {"", 1, NULL},     {"k", 1e3, "K"},   {"M", 1e6, NULL},  {"G", 1e9, NULL},  {"T", 1e12, NULL},
    {"P", 1e15, NULL}, {"E", 1e18, NULL}, {"Z", 1e21, NULL}, {"Y", 1e24, NULL}, {0}};
static const Prefix binary[] = {
    {"", 1, NULL},        {"Ki", 0x1p10, "ki"}, {"Mi", 0x1p20, NULL}, {"Gi", 0x1p30, NULL},
    {"Ti", 0x1p40, NULL}, {"Pi", 0x1p50, NULL}, {"Ei", 0x1p60, NULL}, {0}};

// The last of the prefixes that leaves at least `least` of the number, or else the first.
static const Prefix *prefix_for(double number, const Prefix *prefix, double least) {
  while (prefix[1].symbol && fabs(number) >= least * prefix[1].factor) {
    prefix++;
  }
  return prefix;
}

static bool spells(const char *text, const char *prefix, const char *unit) {
  return prefix && string_starts_with(text, prefix) && string_equal(text + strlen(prefix), unit);
}

// 0 unless the text is one of the prefixes and then the unit.
static double factor_among(const Prefix *prefix, const char *text, const char *unit) {
  while (prefix->symbol && !spells(text, prefix->symbol, unit) &&
         !spells(text, prefix->variant, unit)) {
    prefix++;
  }
  return prefix->factor;
}

static double multiple_of(const char *text, const char *unit) {
  return fmax(factor_among(decimal, text, unit), factor_among(binary, text, unit));
}

// From here on, three digits round to 1.
#define NEARLY_ONE 0.9995

static const char *three_digits(Arena *arena, double number, const char *unit) {
  double magnitude = fabs(number);
  int decimals = magnitude < 9.995 ? 2 : magnitude < 99.95 ? 1 : 0;
  return string_format(arena, "%.*f %s", decimals, number, unit);
}

const char *scaled_text(Arena *arena, double number) {
  const Prefix *prefix = prefix_for(number, decimal, NEARLY_ONE);
  double scaled = number / prefix->factor;
  if (prefix == decimal || fabs(scaled) >= 1000 * NEARLY_ONE) {
    return string_format(arena, "%.3g", number);
  }
  return three_digits(arena, scaled, (char[]){(char)toupper(prefix->symbol[0]), '\0'});
}

const char *bytes_text(Arena *arena, Wide bytes) {
  const Prefix *prefix = prefix_for((double)bytes, binary, 1);
  if (prefix == binary || bytes == WIDE_OVERFLOW) {
    return string_format(arena, "%s B", wide_text(arena, bytes));
  }
  return string_format(arena, "%.1f %sB", (double)bytes / prefix->factor, prefix->symbol);
}

const char *duration_text(Arena *arena, double milliseconds) {
  if (fabs(milliseconds) < NEARLY_ONE) {
    return three_digits(arena, milliseconds * 1000, "µs");
  }
  if (fabs(milliseconds) < 1000 * NEARLY_ONE) {
    return three_digits(arena, milliseconds, "ms");
  }
  return three_digits(arena, milliseconds / 1000, "s");
}

static const struct {
  const char *example;
  const Prefix *written;
  const char *units[7]; // The first is written.
} quantities[] = {
    [QUANTITY_RATE] = {"19.5 TFLOP/s", decimal, {"FLOP/s", "FLOPS", "FLOPs", "OP/s", "OPS", "OPs"}},
    [QUANTITY_BANDWIDTH] = {"900 GB/s", decimal, {"B/s"}},
    [QUANTITY_BYTES] = {"16 GiB", binary, {"B"}},
    [QUANTITY_SECONDS] = {"12 ps", fractions, {"s"}},
};

bool quantity_parse(const char *text, Quantity quantity, double *value) {
  static const char no_break_space[] = "\u00a0";
  char *rest;
  double number = strtod(text, &rest);
  if (rest == text) {
    return false;
  }
  rest += string_starts_with(rest, no_break_space) ? strlen(no_break_space) : strspn(rest, " ");
  for (const char *const *unit = quantities[quantity].units; *unit; unit++) {
    double factor = quantity == QUANTITY_SECONDS ? factor_among(fractions, rest, *unit)
                                                 : multiple_of(rest, *unit);
    if (factor > 0) {
      *value = number * factor;
      return isfinite(*value);
    }
  }
  return false;
}

const char *quantity_text(Arena *arena, double value, Quantity quantity) {
  const Prefix *prefix = prefix_for(value, quantities[quantity].written, 1);
  // Sizes choose tiles, so they must come back as they were.
  return string_format(arena, "%.*g %s%s", quantity == QUANTITY_BYTES ? 15 : 4,
                       value / prefix->factor, prefix->symbol, quantities[quantity].units[0]);
}

const char *quantity_example(Quantity quantity) {
  return quantities[quantity].example;
}

// Keeps the product of a remainder and a numerator of that many digits within 128 bits.
enum { MOST_DECIMALS = 16 };

static bool is_digit(char c) {
  return isdigit((unsigned char)c);
}

// A comma counts only before three digits, so that the European 4,2 is an error and not 42.
static const char *read_digits(const char *at, Wide *value, int *count) {
  for (;; at++) {
    if (is_digit(*at)) {
      *value = wide_add(wide_mul(*value, 10), *at - '0');
      *count += *count < INT16_MAX;
    } else if (*count == 0 || !((*at == '_' && is_digit(at[1])) ||
                                (*at == ',' && strspn(at + 1, "0123456789") == 3))) {
      return at;
    }
  }
}

static Wide power_of_ten(Wide exponent) {
  Wide result = 1;
  for (; exponent > 0 && result != WIDE_OVERFLOW; exponent--) {
    result = wide_mul(result, 10);
  }
  return result;
}

// 0 if it is no suffix. A lone "B" is none, as it could mean bytes or billions. Nor are the
// prefixes past exa, not all of which a double holds exactly.
static Wide suffix_factor(const char *suffix) {
  double factor = multiple_of(suffix, string_ends_with(suffix, "B") ? "B" : "");
  return string_equal(suffix, "B") || factor > 0x1p60 ? 0 : (Wide)factor;
}

static const char *read_exponent(const char *at, Wide *exponent) {
  if (*at != 'e' && *at != 'E') {
    return at;
  }
  int digits = 0;
  const char *end = read_digits(at + 1 + (at[1] == '+' || at[1] == '-'), exponent, &digits);
  *exponent = digits > 3 ? 999 : *exponent; // Out of range either way.
  *exponent = at[1] == '-' ? -*exponent : *exponent;
  return digits > 0 ? end : at;
}

bool amount_parse(const char *text, Diags *diags, Span span, Amount *amount) {
  Wide mantissa = 0;
  Wide exponent = 0;
  int digits = 0;
  int decimals = 0;
  const char *at = read_digits(text + strspn(text, " "), &mantissa, &digits);
  if (*at == '.') {
    at = read_digits(at + 1, &mantissa, &decimals);
  }
  at = read_exponent(at, &exponent);
  at += strspn(at, " ");
  amount->is_percentage = string_equal(at, "%");
  Wide factor = amount->is_percentage ? 1 : suffix_factor(at);
  if (digits + decimals == 0 || factor == 0) {
    Diagnostic *error = diag_error(diags, span, "'%s' is not an amount", text);
    diag_hint(error, "write a number, perhaps with K, M, G or T for powers of 1000, or KiB, MiB or "
                     "GiB for powers of 1024");
    return false;
  }
  exponent -= decimals + (amount->is_percentage ? 2 : 0);
  amount->numerator = wide_mul(wide_mul(mantissa, factor), power_of_ten(exponent));
  amount->denominator = power_of_ten(-exponent);
  if (amount->numerator == WIDE_OVERFLOW || -exponent > MOST_DECIMALS) {
    return diag_fail(diags, span, "'%s' has too many digits", text);
  }
  return true;
}

Wide amount_value(Amount amount, Wide whole) {
  if (!amount.is_percentage) {
    return amount.numerator / amount.denominator;
  }
  Wide of_remainder = wide_mul(whole % amount.denominator, amount.numerator);
  Wide value = wide_add(wide_mul(whole / amount.denominator, amount.numerator),
                        wide_div(of_remainder, amount.denominator));
  return value == WIDE_OVERFLOW ? WIDE_MAX : value;
}
