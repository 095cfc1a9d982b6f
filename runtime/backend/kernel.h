// How the runtime calls generated code.
#pragma once

#include <stdint.h>

// Each thread has its own, in a cache line of its own.
typedef struct {
  _Alignas(64) void *scratch;
  int64_t flops; // Counted code adds what it executes.
  // A kernel that meets an index outside [0, size) stores both, goes on with index 0, and sets
  // `faulted`.
  int64_t faulted, fault_index, fault_size;
} KernelFrame;

// Runs tasks [first_task, end_task).
typedef void KernelFunction(void *const *arguments, int64_t first_task, int64_t end_task,
                            KernelFrame *frame);
