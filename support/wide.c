#include "support/wide.h"

#include "support/text.h"

#include <string.h>

static bool either_overflowed(Wide a, Wide b) {
  return a == WIDE_OVERFLOW || b == WIDE_OVERFLOW;
}

static Wide magnitude(Wide value) {
  return value < 0 ? -value : value;
}

Wide wide_add(Wide a, Wide b) {
  Wide sum;
  return either_overflowed(a, b) || __builtin_add_overflow(a, b, &sum) ? WIDE_OVERFLOW : sum;
}

Wide wide_sub(Wide a, Wide b) {
  return b == WIDE_OVERFLOW ? WIDE_OVERFLOW : wide_add(a, -b);
}

Wide wide_mul(Wide a, Wide b) {
  if (wide_fits_int64(a) && wide_fits_int64(b)) {
    return a * b;
  }
  // Not __builtin_mul_overflow: for it clang calls a helper that libgcc lacks.
  if (either_overflowed(a, b) || (a != 0 && magnitude(b) > WIDE_MAX / magnitude(a))) {
    return WIDE_OVERFLOW;
  }
  return a * b;
}

Wide wide_div(Wide a, Wide b) {
  if (either_overflowed(a, b) || b == 0) {
    return WIDE_OVERFLOW;
  }
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

Wide wide_mod(Wide a, Wide b) {
  if (either_overflowed(a, b) || b == 0) {
    return WIDE_OVERFLOW;
  }
  Wide rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Wide wide_gcd(Wide a, Wide b) {
  if (either_overflowed(a, b)) {
    return WIDE_OVERFLOW;
  }
  while (b != 0) {
    Wide rest = a % b;
    a = b;
    b = rest;
  }
  return magnitude(a);
}

bool wide_fits_int64(Wide value) {
  return value >= INT64_MIN && value <= INT64_MAX;
}

bool wide_parse(const char *text, Wide *value) {
  bool negative = *text == '-';
  const char *digits = text + (negative || *text == '+');
  Wide parsed = 0;
  for (const char *digit = digits; *digit; digit++) {
    if (*digit < '0' || *digit > '9') {
      return false;
    }
    parsed = wide_add(wide_mul(parsed, 10), *digit - '0');
  }
  if (!*digits || parsed == WIDE_OVERFLOW) {
    return false;
  }
  *value = negative ? -parsed : parsed;
  return true;
}

const char *wide_digits(Wide value, char buffer[static WIDE_DIGITS_SIZE]) {
  char *at = buffer + WIDE_DIGITS_SIZE - 1;
  *at = '\0';
  __extension__ unsigned __int128 high = value;
  high = value < 0 ? -high : high;
  for (; high > UINT64_MAX; high /= 10) {
    *--at = (char)('0' + (int)(high % 10));
  }
  uint64_t rest = (uint64_t)high; // Dividing 128 bits is a call, and far slower.
  do {
    *--at = (char)('0' + (int)(rest % 10));
    rest /= 10;
  } while (rest > 0);
  if (value < 0) {
    *--at = '-';
  }
  return at;
}

const char *wide_text(Arena *arena, Wide value) {
  char buffer[WIDE_DIGITS_SIZE];
  const char *digits = value == WIDE_OVERFLOW ? "more than 2^127" : wide_digits(value, buffer);
  return string_copy(arena, digits, strlen(digits));
}

const char *wide_grouped_text(Arena *arena, Wide value) {
  if (value == WIDE_OVERFLOW) {
    return wide_text(arena, value);
  }
  char buffer[WIDE_DIGITS_SIZE];
  const char *digit = wide_digits(value, buffer);
  size_t left = strlen(digit);
  char *grouped = NEW_ARRAY(arena, char, left + left / 3 + 1);
  for (char *at = grouped; left-- > 0; digit++) {
    *at++ = *digit;
    if (left > 0 && left % 3 == 0 && *digit != '-') {
      *at++ = ',';
    }
  }
  return grouped;
}
