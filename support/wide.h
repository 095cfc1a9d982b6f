// 128-bit integers that cannot wrap. An overflow gives WIDE_OVERFLOW, which propagates like a NaN,
// so a long calculation needs one check at its end.
#pragma once

#include "support/arena.h"

__extension__ typedef __int128 Wide;

#define WIDE_MAX ((((Wide)1 << 126) - 1) * 2 + 1)
#define WIDE_OVERFLOW (-WIDE_MAX - 1)

Wide wide_add(Wide a, Wide b);
Wide wide_sub(Wide a, Wide b);
Wide wide_mul(Wide a, Wide b);
// Rounds down, as Python does. Dividing by zero overflows.
Wide wide_div(Wide a, Wide b);
Wide wide_mod(Wide a, Wide b);
Wide wide_gcd(Wide a, Wide b);

bool wide_fits_int64(Wide value);
// The whole string must be a decimal integer.
bool wide_parse(const char *text, Wide *value);
const char *wide_text(Arena *arena, Wide value);
// "25,557,032"
const char *wide_grouped_text(Arena *arena, Wide value);

enum { WIDE_DIGITS_SIZE = 41 };
// For writers of many numbers: puts the digits at the end of `buffer`, and gives their start.
const char *wide_digits(Wide value, char buffer[static WIDE_DIGITS_SIZE]);
