#include "runtime/buffers.h"

#include "support/units.h"

#include <string.h>

// As floats these bytes are NaNs, so that a result that depends on them shows it.
enum { POISON = 0xff };

bool buffer_lasts(const Plan *plan, const Buffer *buffer) {
  return buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT ||
         buffer->last_step >= plan->prepare.count;
}

Wide buffer_footprint(int64_t bytes) {
  return ((Wide)bytes + BUFFER_SLACK + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
}

bool fail_for_memory(Diags *diags, Wide bytes) {
  return diag_fail(diags, NOWHERE, "out of memory: the system refused %s to run the model",
                   bytes_text(diags->arena, bytes));
}

static bool has_own_place_in_block(const Plan *plan, const Buffer *buffer) {
  return buffer->kind != BUFFER_TEMPORARY && buffer_lasts(plan, buffer);
}

static Wide block_bytes(const Plan *plan) {
  Wide bytes = buffer_footprint(plan->arena_bytes);
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.items[i];
    bytes += has_own_place_in_block(plan, buffer) ? buffer_footprint(buffer->bytes) : 0;
  }
  return bytes;
}

// The most that the short-lived buffers hold at once.
static Wide passing_bytes(Arena *arena, const Plan *plan) {
  Wide *change = NEW_ARRAY(arena, Wide, plan->prepare.count + 1);
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.items[i];
    if (buffer->first_step >= 0 && !buffer_lasts(plan, buffer)) {
      change[buffer->first_step] += buffer->bytes;
      change[buffer->last_step + 1] -= buffer->bytes;
    }
  }
  Wide held = 0, most = 0;
  for (int step = 0; step < plan->prepare.count; step++) {
    held += change[step];
    most = held > most ? held : most;
  }
  return most;
}

bool storage_allocate(Storage *storage, Diags *diags) {
  if (storage->guarded) {
    return true;
  }
  const Plan *plan = storage->plan;
  Wide bytes = block_bytes(plan);
  Pages *block = pages_new(storage->arena, (size_t)bytes, false);
  if (!block) {
    return fail_for_memory(diags, bytes);
  }
  uint8_t *next = block->data + buffer_footprint(plan->arena_bytes);
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.items[i];
    if (has_own_place_in_block(plan, buffer)) {
      storage->addresses[i] = next;
      next += buffer_footprint(buffer->bytes);
    } else if (buffer_lasts(plan, buffer)) {
      storage->addresses[i] = block->data + buffer->arena_offset;
    }
  }
  return true;
}

Storage *storage_new(Arena *arena, const Plan *plan, Weights *weights, bool guarded,
                     Wide extra_bytes, Diags *diags, const Limits *limits) {
  Wide needed = block_bytes(plan) + passing_bytes(arena, plan) + extra_bytes;
  int64_t allowed = limit_value(limits, LIMIT_MEMORY);
  if (needed > allowed) {
    diag_hint(diag_error(diags, NOWHERE, "running '%s' needs %s of memory, and the limit is %s",
                         plan->graph->name, bytes_text(arena, needed), bytes_text(arena, allowed)),
              "--cost runs nothing; --limit memory=%s would try all the same",
              wide_text(arena, needed));
    return NULL;
  }
  Storage *storage = NEW(arena, Storage);
  *storage = (Storage){.arena = arena,
                       .plan = plan,
                       .weights = weights,
                       .guarded = guarded,
                       .bytes = needed,
                       .addresses = NEW_ARRAY(arena, uint8_t *, plan->buffers.count),
                       .own_pages = NEW_ARRAY(arena, Pages *, plan->buffers.count),
                       .filled = NEW_ARRAY(arena, bool, plan->buffers.count)};
  return storage;
}

uint8_t *storage_acquire(Storage *storage, const Buffer *buffer, Diags *diags) {
  uint8_t **address = &storage->addresses[buffer->id];
  if (!*address) {
    size_t bytes = (size_t)buffer->bytes;
    Pages *pages = pages_new(storage->arena, bytes + BUFFER_SLACK, storage->guarded);
    if (!pages) {
      fail_for_memory(diags, buffer->bytes);
      return NULL;
    }
    storage->own_pages[buffer->id] = pages;
    *address = pages->data;
    if (storage->guarded) {
      bool undefined = buffer->kind == BUFFER_TEMPORARY || buffer->kind == BUFFER_OUTPUT;
      memset(*address, POISON, undefined ? bytes : 0);
      memset(*address + bytes, POISON, BUFFER_SLACK);
    }
  }
  if (buffer->kind == BUFFER_SOURCE && !storage->filled[buffer->id]) {
    if (!weights_fill(storage->weights, buffer->source, *address, diags)) {
      return NULL;
    }
    storage->filled[buffer->id] = true;
  }
  return *address;
}

void storage_release_after(Storage *storage, const Buffer *buffer, int step) {
  if (buffer->last_step == step && !buffer_lasts(storage->plan, buffer)) {
    pages_release(storage->own_pages[buffer->id]);
    storage->addresses[buffer->id] = NULL;
    storage->filled[buffer->id] = false;
  }
}

bool storage_is_intact(const Storage *storage, const Buffer *buffer) {
  const uint8_t *slack = storage->addresses[buffer->id] + buffer->bytes;
  for (int i = 0; i < BUFFER_SLACK; i++) {
    if (slack[i] != POISON) {
      return false;
    }
  }
  return true;
}
