// What running code needs from this computer: the code generator and the threads. Executors that
// take turns share one machine, so that their idle threads do not compete.
#pragma once

#include "runtime/backend.h"
#include "runtime/host/pool.h"

typedef struct {
  const Backend *backend;
  Pool *pool;
  Target target;
  // Every buffer lies between pages that fault, and stray stores next to it are reported.
  // Sanitizers cannot see into generated code, so tests set this, or NETC_GUARD_PAGES=1.
  bool guarded;
} Machine;

// Starts `target->threads` threads, which end with the arena. Null after an error.
Machine *machine_open(Arena *arena, const Target *target, Diags *diags);

// A frame for each thread, with that much scratch. Null after an error.
KernelFrame *machine_frames(Arena *arena, const Machine *machine, int64_t scratch_bytes,
                            Diags *diags);

// Seconds since some fixed moment.
double clock_seconds(void);
