// Judges a tensor against an enclosure, each element by its own bounds.
#pragma once

#include "verify/bounds.h"

// Where bounds are too wide to tell, elements must match the reference to this share of their size.
#define AGREEMENT_TOLERANCE 1e-4

// From best to worst.
typedef enum { AGREES, CANNOT_TELL, DIFFERS } Finding;

// Zeroed, it is that of no elements.
typedef struct {
  Finding finding;
  // The largest difference from the reference and the largest finite bound, as shares of the
  // reference's largest finite magnitude, or of 1 if that is 0.
  double error, allowed;
  // Unless it agrees:
  bool nothing_is_finite, all_infinite;
  int64_t element; // The first that is at fault, in the row-major order of the reference's tensor.
  DType dtype;
  double actual, expected, bound;
} Verdict;

// `actual` may be only a part of the enclosed tensor.
Verdict judge(const Enclosure *enclosure, Tensor actual, Cut cut);
// The same for a tensor of another model. `slack`, which may be null, encloses it in that model,
// whose rounding is then allowed too.
Verdict judge_other_model(const Enclosure *enclosure, Tensor actual, Cut cut,
                          const Enclosure *slack);
// A quick test, which is true of every tensor that agrees.
bool starts_within(const Enclosure *enclosure, Tensor actual);
// Keeps the worse finding, and the larger of each figure.
void verdict_merge(Verdict *verdict, Verdict other);
