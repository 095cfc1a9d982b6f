// An amount is digits with an optional fraction and exponent, and then a suffix.
#include "support/units.h"

#include <ctype.h>
#include <string.h>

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

static Wide power(Wide base, Wide exponent) {
  Wide result = 1;
  for (; exponent > 0 && result != WIDE_OVERFLOW; exponent--) {
    result = wide_mul(result, base);
  }
  return result;
}

// 0 if it is no suffix. A lone "B" is none, as it could mean bytes or billions.
static Wide suffix_factor(const char *suffix) {
  static const char prefixes[] = "KMGTPE";
  if (*suffix == '\0') {
    return 1;
  }
  const char *prefix = strchr(prefixes, *suffix == 'k' ? 'K' : *suffix);
  if (!prefix) {
    return 0;
  }
  int exponent = (int)(prefix - prefixes) + 1;
  if (string_equal(suffix + 1, "iB") || string_equal(suffix + 1, "i")) {
    return power(1024, exponent);
  }
  return suffix[1] == '\0' || string_equal(suffix + 1, "B") ? power(1000, exponent) : 0;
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
  amount->numerator = wide_mul(wide_mul(mantissa, factor), power(10, exponent));
  amount->denominator = power(10, -exponent);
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
