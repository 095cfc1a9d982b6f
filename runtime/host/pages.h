// Memory for tensors, straight from the system, so that giving it back really shrinks the process.
#pragma once

#include "support/arena.h"

// Zeros, aligned for any vector, that go with the arena. Null if the system has no more. If
// `guarded`, reading or writing 64 bytes or more past the end faults.
void *pages_new(Arena *arena, size_t size, bool guarded);
