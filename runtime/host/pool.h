// Threads that share out the tasks of one kernel call at a time.
#pragma once

#include "runtime/backend/kernel.h"
#include "support/diag.h"

typedef struct Pool Pool;

typedef struct {
  KernelFunction *function;
  void *const *arguments;
  int64_t task_count;
  bool alone; // Too small to be worth a hand-off.
} Job;

// The caller counts as thread 0. Null after an error.
Pool *pool_new(Arena *arena, int threads, Diags *diags);

// Returns when every task is done. Thread i uses `frames[i]`. Denormals are flushed meanwhile.
void pool_run(Pool *pool, const Job *job, KernelFrame *frames);
