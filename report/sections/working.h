// The text of `--explain`.
#pragma once

#include "ir/sizes/size.h"

// `size_working_text`, with like terms gathered.
const char *working_text(Arena *arena, Size size);
