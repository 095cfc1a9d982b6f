// Measures what the machine can do, with kernels that do nothing else.
#pragma once

#include "runtime/device.h"

typedef enum {
  PROBE_FMA,  // A task is PROBE_ROUNDS rounds of independent multiply-adds, in registers.
  PROBE_READ, // A task reads PROBE_BLOCK_BYTES of argument 1.
  PROBE_COPY, // A task copies as much from argument 1 to argument 0.
  PROBE_COUNT
} ProbeKind;

// Two FMA units with a latency of 4 need 8 sums in flight, and four units need 16.
static inline int probe_sum_count(const Cpu *cpu) {
  return cpu->registers * 3 / 4;
}

enum { PROBE_ROUNDS = 2048, PROBE_BLOCK_BYTES = 1 << 19 };

typedef struct Probe Probe;

// Null after an error.
Probe *probe_new(Arena *arena, const Device *device, Diags *diags);

// The best of a few bursts of a fraction of a millisecond, in FLOPs per second, on all the
// machine's threads or on one. A busy machine's samples vary fifty-fold, so keep the best of many
// calls.
double probe_peak(Probe *probe, bool one_thread);
// Bytes read and written per second on all threads, for data far larger than the caches: the faster
// of reading and copying. It takes about a tenth of a second. 0 if there is no memory for it.
double probe_bandwidth(Probe *probe);
