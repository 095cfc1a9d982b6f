// The memory of a plan's buffers. Those that runs use lie in one block. One that only `prepare`
// uses, such as a weight before packing, exists only from its first step to its last.
#pragma once

#include "runtime/host/pages.h"
#include "runtime/values/weights.h"

#include "plan/plan.h"

typedef struct {
  Arena *arena;
  const Plan *plan;
  Weights *weights;
  bool guarded;
  Wide bytes;          // The most that it holds at once.
  uint8_t **addresses; // By buffer id; null while the buffer has no memory.
  Pages **own_pages;   // By buffer id, for one that is not in the block.
  bool *filled;        // By buffer id: a source that holds its values.
} Storage;

// Checks all that the plan will need, with `extra_bytes`, against the limit, but takes none yet.
Storage *storage_new(Arena *arena, const Plan *plan, Weights *weights, bool guarded,
                     Wide extra_bytes, Diags *diags, const Limits *limits);

// Takes the block. False after an error.
bool storage_allocate(Storage *storage, Diags *diags);

// Gives the buffer memory if it has none, and a source its values. Null after an error.
uint8_t *storage_acquire(Storage *storage, const Buffer *buffer, Diags *diags);
// Frees a buffer that only `prepare` uses, if `step` was its last.
void storage_release_after(Storage *storage, const Buffer *buffer, int step);
// With guards, whether nothing was stored just past the buffer's end.
bool storage_is_intact(const Storage *storage, const Buffer *buffer);

// Whether runs use it, or the caller does.
bool buffer_lasts(const Plan *plan, const Buffer *buffer);
// With its slack, up to the next boundary.
Wide buffer_footprint(int64_t bytes);
// Records that the system refused memory, and gives false.
bool fail_for_memory(Diags *diags, Wide bytes);
