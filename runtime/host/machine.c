#include "runtime/host/machine.h"

#include "runtime/buffers.h"

#include <stdlib.h>
#include <time.h>

Machine *machine_open(Arena *arena, const Target *target, Diags *diags) {
  const char *guard = getenv("NETC_GUARD_PAGES");
  Machine *machine = NEW(arena, Machine);
  machine->target = *target;
  machine->guarded = guard && string_equal(guard, "1");
  machine->backend = backend_load(arena, diags);
  machine->pool = machine->backend ? pool_new(arena, target->threads, diags) : NULL;
  return machine->pool ? machine : NULL;
}

KernelFrame *machine_frames(Arena *arena, const Machine *machine, int64_t scratch_bytes,
                            Diags *diags) {
  int threads = machine->target.threads;
  Pages *pages = pages_new(arena, (size_t)threads * sizeof(KernelFrame), false);
  KernelFrame *frames = pages ? (KernelFrame *)pages->data : NULL;
  for (int i = 0; pages && i < threads; i++) {
    pages = pages_new(arena, (size_t)scratch_bytes + BUFFER_SLACK, machine->guarded);
    frames[i].scratch = pages ? pages->data : NULL;
  }
  if (!pages) {
    fail_for_memory(diags, (Wide)scratch_bytes * threads);
    return NULL;
  }
  return frames;
}

double clock_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
