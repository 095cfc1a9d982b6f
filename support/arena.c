// An arena hands out pieces of zeroed blocks. Arenas form a tree, whose root knows where to return
// when memory runs out.
#include "support/arena.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define BLOCK_PER_ALLOCATION 1
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(BLOCK_PER_ALLOCATION)
#define BLOCK_PER_ALLOCATION 1
#endif
// AddressSanitizer only sees an overrun that leaves its block.
#ifndef BLOCK_PER_ALLOCATION
#define BLOCK_PER_ALLOCATION 0
#endif

enum {
  FIRST_BLOCK_BYTES = 8 << 10,
  MAPPED_BLOCK_BYTES = 64 << 10,
  HUGE_PAGE_BYTES = 2 << 20,
  LARGEST_BLOCK_BYTES = 8 << 20,
  ALIGNMENT = 16,
};

typedef struct Block {
  struct Block *previous;
  size_t mapped_bytes; // 0 if it came from calloc.
  alignas(ALIGNMENT) char bytes[];
} Block;

typedef struct Deferred {
  struct Deferred *previous;
  void (*release)(void *);
  void *resource;
} Deferred;

struct Arena {
  Block *blocks;
  char *next;
  size_t available, block_bytes, total_bytes, bytes_taken;
  Deferred *deferred;
  Deferred *spare; // Allocated ahead, so that a resource is on the list before anything can fail.

  Arena *root, *parent, *youngest_child, *older, *younger;
  jmp_buf *guard;
  atomic_bool interrupted;
  int64_t allocations_left;

  Deferred first_deferred;
};

Arena *arena_new(void) {
  Arena *arena = calloc(1, sizeof *arena);
  if (arena) {
    arena->root = arena;
    arena->block_bytes = FIRST_BLOCK_BYTES;
    arena->spare = &arena->first_deferred;
    arena->allocations_left = -1;
  }
  return arena;
}

Arena *arena_child(Arena *parent) {
  Arena *child = arena_new();
  if (!child) {
    arena_out_of_memory(parent);
  }
  child->root = parent->root;
  child->parent = parent;
  child->older = parent->youngest_child;
  if (child->older) {
    child->older->younger = child;
  }
  parent->youngest_child = child;
  return child;
}

static void leave_parent(const Arena *arena) {
  if (arena->older) {
    arena->older->younger = arena->younger;
  }
  if (arena->younger) {
    arena->younger->older = arena->older;
  } else if (arena->parent) {
    arena->parent->youngest_child = arena->older;
  }
}

static void free_with_children(Arena *arena) {
  for (Arena *child = arena->youngest_child, *older; child; child = older) {
    older = child->older;
    free_with_children(child);
  }
  for (const Deferred *item = arena->deferred; item; item = item->previous) {
    item->release(item->resource);
  }
  for (Block *block = arena->blocks, *previous; block; block = previous) {
    previous = block->previous;
    if (block->mapped_bytes > 0) {
      munmap(block, block->mapped_bytes);
    } else {
      free(block);
    }
  }
  free(arena);
}

void arena_free(Arena *arena) {
  if (arena) {
    leave_parent(arena);
    free_with_children(arena);
  }
}

// Page faults are most of the time of a count, so a block's pages come all at once, or huge.
static Block *map_block(size_t bytes) {
  bool huge = bytes >= HUGE_PAGE_BYTES;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | (huge ? 0 : MAP_POPULATE);
  Block *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (block == MAP_FAILED) {
    return NULL;
  }
  if (huge) {
    madvise(block, bytes, MADV_HUGEPAGE);
  }
  block->mapped_bytes = bytes;
  return block;
}

static char *add_block(Arena *arena, size_t bytes) {
  arena_stop_if_interrupted(arena);
  bytes += sizeof(Block);
  Block *block =
      bytes < MAPPED_BLOCK_BYTES || BLOCK_PER_ALLOCATION ? calloc(1, bytes) : map_block(bytes);
  if (!block) {
    arena_out_of_memory(arena);
  }
  block->previous = arena->blocks;
  arena->blocks = block;
  return block->bytes;
}

// Blocks grow with the arena, so that at most a quarter of it is unused.
static void start_block(Arena *arena) {
  size_t usable = arena->block_bytes - sizeof(Block);
  arena->next = add_block(arena, usable);
  arena->available = usable;
  arena->total_bytes += arena->block_bytes;
  bool small = arena->block_bytes < MAPPED_BLOCK_BYTES;
  if (small ||
      (arena->block_bytes < LARGEST_BLOCK_BYTES && arena->total_bytes >= 6 * arena->block_bytes)) {
    arena->block_bytes *= 2;
  }
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2 ||
      (arena->root->allocations_left >= 0 && arena->root->allocations_left-- == 0)) {
    arena_out_of_memory(arena);
  }
  arena->bytes_taken += bytes;
  if (BLOCK_PER_ALLOCATION || bytes > arena->block_bytes / 2) {
    return add_block(arena, bytes);
  }
  bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
  if (bytes > arena->available) {
    start_block(arena);
  }
  char *piece = arena->next;
  arena->next += bytes;
  arena->available -= bytes;
  return piece;
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size) {
  void *copy = arena_alloc(arena, count, size);
  if (count > 0) {
    memcpy(copy, items, count * size);
  }
  return copy;
}

void arena_defer(Arena *arena, void (*release)(void *), void *resource) {
  Deferred *item = arena->spare ? arena->spare : NEW(arena, Deferred);
  *item = (Deferred){arena->deferred, release, resource};
  arena->deferred = item;
  arena->spare = NULL;
  arena->spare = NEW(arena, Deferred);
}

const void *arena_find(const Arena *arena, void (*release)(void *),
                       bool (*matches)(const void *resource, const void *context),
                       const void *context) {
  for (; arena; arena = arena->parent) {
    for (const Deferred *item = arena->deferred; item; item = item->previous) {
      if (item->release == release && matches(item->resource, context)) {
        return item->resource;
      }
    }
  }
  return NULL;
}

bool arena_guard(Arena *arena, void (*work)(void *), void *context) {
  Arena *volatile root = arena->root;
  jmp_buf *volatile outer = root->guard;
  jmp_buf guard;
  if (setjmp(guard)) {
    root->guard = outer;
    return false;
  }
  root->guard = &guard;
  work(context);
  root->guard = outer;
  return true;
}

void arena_out_of_memory(Arena *arena) {
  if (!arena->root->guard) {
    abort(); // Every entry point of the library sets a guard.
  }
  longjmp(*arena->root->guard, 1);
}

void arena_set_interrupted(Arena *arena, bool interrupted) {
  atomic_store(&arena->root->interrupted, interrupted);
}

bool arena_is_interrupted(const Arena *arena) {
  return atomic_load_explicit(&arena->root->interrupted, memory_order_relaxed);
}

void arena_stop_if_interrupted(Arena *arena) {
  if (arena_is_interrupted(arena) && arena->root->guard) {
    longjmp(*arena->root->guard, 1);
  }
}

size_t arena_bytes_taken(const Arena *arena) {
  size_t bytes = sizeof *arena + arena->bytes_taken;
  for (const Arena *child = arena->youngest_child; child; child = child->older) {
    bytes += arena_bytes_taken(child);
  }
  return bytes;
}

void arena_fail_after(Arena *arena, int64_t count) {
  arena->root->allocations_left = count;
}
