// A companion of `emit_formula`, for epilogues.
#pragma once

#include "codegen/emitter.h"

// Evaluates a formula on `count` vectors at once, at most MAX_FORMULA_BATCH. Their instructions
// interleave, which hides the latency of a long polynomial.
enum { MAX_FORMULA_BATCH = 8 };
void emit_formula_batch(Emitter *e, const Formula *formula, Val (*operands)[MAX_FORMULA_OPERANDS],
                        int count, Val *results);
