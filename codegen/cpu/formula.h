// Evaluates formulas in registers, with polynomials in place of libm.
#pragma once

#include "codegen/emitter.h"
#include "plan/fusion/formula.h"

// On vectors or scalars.
Val emit_formula(Emitter *e, const Formula *formula, const Val *operands);
// On `count` vectors at once, at most MAX_FORMULA_BATCH. Their instructions interleave, which hides
// the latency of a long polynomial.
enum { MAX_FORMULA_BATCH = 8 };
void emit_formula_batch(Emitter *e, const Formula *formula, Val (*operands)[MAX_FORMULA_OPERANDS],
                        int count, Val *results);
