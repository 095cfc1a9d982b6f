// An f32 sum that is too long for one running value (see RUNNING_ADDENDS). It runs in blocks, which
// are added up in f64, in a `total` on the stack.
#pragma once

#include "codegen/emitter.h"

// Gives the total, at zero.
Val long_sum_begin(Emitter *e, int lanes);
// Moves `running` into the total, and gives the zero that it goes on from.
Val long_sum_end_block(Emitter *e, Val total, Val running);
// The whole sum, in f32.
Val long_sum_end(Emitter *e, Val total, Val running);
