#include "runtime/measure/probe.h"

#include "runtime/host/pages.h"

#include <math.h>
#include <string.h>

enum { BURSTS = 4, TASKS_PER_THREAD = 32, SWEEPS = 3 };
enum { LEAST_SWEEP_BYTES = 64 << 20, MOST_SWEEP_BYTES = 512 << 20 };

struct Probe {
  Arena *arena;
  const Machine *machine;
  Target host;                // The machine may be planning for another CPU.
  KernelFunction **functions; // By kind.
  KernelFrame *frames;
};

Probe *probe_new(Arena *arena, const Machine *machine, Diags *diags) {
  const Kernel *kernels[] = {
      &(Kernel){.family = KERNEL_PROBE, .kind = PROBE_FMA, .name = "probe_fma"},
      &(Kernel){.family = KERNEL_PROBE, .kind = PROBE_READ, .name = "probe_read"},
      &(Kernel){.family = KERNEL_PROBE, .kind = PROBE_COPY, .name = "probe_copy"},
  };
  Probe *probe = NEW(arena, Probe);
  *probe = (Probe){.arena = arena, .machine = machine, .host = target_host()};
  CodeRequest request = {.kernels = kernels, .kernel_count = PROBE_COUNT, .target = &probe->host};
  probe->frames = machine_frames(arena, machine, BUFFER_ALIGNMENT, diags);
  probe->functions = probe->frames ? machine->backend->compile(arena, &request, diags) : NULL;
  return probe->functions ? probe : NULL;
}

static double best_seconds(Probe *probe, const Job *job, int tries) {
  double best = INFINITY;
  for (int i = 0; i < tries; i++) {
    double start = clock_seconds();
    pool_run(probe->machine->pool, job, probe->frames);
    best = fmin(best, clock_seconds() - start);
  }
  return best;
}

double probe_peak(Probe *probe, bool one_thread) {
  float factors[BUFFER_ALIGNMENT / sizeof(float)] = {0.5F};
  int threads = one_thread ? 1 : probe->machine->target.threads;
  Job job = {.function = probe->functions[PROBE_FMA],
             .arguments = (void *[]){NULL, factors},
             .task_count = (int64_t)TASKS_PER_THREAD * threads,
             .alone = one_thread};
  double flops_per_task = 2.0 * PROBE_ROUNDS * probe_sum_count(&probe->host) * probe->host.lanes;
  return flops_per_task * (double)job.task_count / best_seconds(probe, &job, BURSTS);
}

double probe_bandwidth(Probe *probe) {
  int64_t beyond_caches = 3 * probe->host.l3_bytes;
  int64_t wanted = beyond_caches > LEAST_SWEEP_BYTES ? beyond_caches : LEAST_SWEEP_BYTES;
  int64_t half_blocks =
      (wanted < MOST_SWEEP_BYTES ? wanted : MOST_SWEEP_BYTES) / 2 / PROBE_BLOCK_BYTES;
  size_t half = (size_t)half_blocks * PROBE_BLOCK_BYTES;
  Pages *pages = pages_new(probe->arena, 2 * half, false);
  if (!pages) {
    return 0;
  }
  memset(pages->data, 0, 2 * half); // Untouched pages would all be the same one.
  void *arguments[] = {pages->data + half, pages->data};
  Job read = {probe->functions[PROBE_READ], arguments, 2 * half_blocks, false};
  Job copy = {probe->functions[PROBE_COPY], arguments, half_blocks, false};
  double seconds = fmin(best_seconds(probe, &read, SWEEPS), best_seconds(probe, &copy, SWEEPS));
  pages_release(pages);
  return 2 * (double)half / seconds;
}
