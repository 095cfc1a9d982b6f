// The counting pass, which makes code report the floating-point operations that it executes.
#pragma once

#include "codegen/emitter.h"

// Instruments a finished kernel. Gives null, or the text of an instruction whose cost it does not
// know.
const char *count_flops(Emitter *e, Val function);
