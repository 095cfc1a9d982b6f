// A small, quick generator (SplitMix64) whose streams are named, so that a tensor's random values
// do not depend on what else the model holds.
#pragma once

#include "ir/sources.h"

typedef struct {
  uint64_t state;
} Random;

Random random_stream(uint64_t seed, const char *name);

static inline uint64_t random_next(Random *random) {
  uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

// Uniform values are never 0.
void random_fill(Random *random, Init init, DType dtype, void *destination, int64_t count);
