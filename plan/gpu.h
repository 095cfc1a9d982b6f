// How a kernel's tasks become a GPU's threads. Thread t of n takes the tasks t, t + n, t + 2n…
#pragma once

#include "plan/plan.h"

// The oldest architecture that netc generates for: sm_80. The driver compiles that for later ones.
enum { GPU_ARCHITECTURE = 80, GPU_BLOCK_THREADS = 128 };

// The parameters of a kernel, which are all addresses. Its threads share the frame.
enum { GPU_FRAME, GPU_SCRATCH, GPU_FIRST_ARGUMENT };

// Each thread has scratch memory of its own, so a kernel that needs much gets fewer.
static inline int64_t gpu_thread_count(const Kernel *kernel) {
  const int64_t most_threads = 1 << 24, most_scratch_bytes = 1 << 28;
  int64_t threads = kernel->task_count < most_threads ? kernel->task_count : most_threads;
  int64_t with_scratch = 1 + most_scratch_bytes / (kernel->scratch_bytes + 1);
  return threads < with_scratch ? threads : with_scratch;
}
