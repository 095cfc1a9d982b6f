// Memory for tensors, straight from the system, so that giving it back really shrinks the process.
#pragma once

#include "support/arena.h"

typedef struct {
  uint8_t *data; // Zeros, aligned for any vector; null once released.
  size_t size;
  void *mapping;
  size_t mapping_size;
} Pages;

// Released with the arena, or earlier. Null if the system has no more. If `guarded`, reading or
// writing 64 bytes or more past the end faults.
Pages *pages_new(Arena *arena, size_t size, bool guarded);
void pages_release(Pages *pages);
