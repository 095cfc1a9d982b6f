// Memory with one lifetime. Nothing is freed alone: an arena goes as a whole, with its children and
// the foreign resources (mappings, LLVM objects) that were handed to it.
//
// Allocation never returns null. When memory runs out, control returns to the innermost
// `arena_guard`, and freeing the arena then releases everything. An arena and its children belong
// to one thread at a time.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct Arena Arena;

// Null when there is no memory for the arena itself.
Arena *arena_new(void);
// Freed with its parent, or earlier.
Arena *arena_child(Arena *parent);
void arena_free(Arena *arena);

// Zeroed, and aligned for any scalar.
void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *items, size_t count, size_t size);

#define NEW(arena, Type) ((Type *)arena_alloc(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_alloc(arena, (size_t)(count), sizeof(Type)))
#define COPY_ARRAY(arena, Type, items, count)                                                      \
  ((Type *)arena_copy(arena, items, (size_t)(count), sizeof(Type)))

// Calls `release(resource)` when the arena is freed, newest first.
void arena_defer(Arena *arena, void (*release)(void *), void *resource);

// A resource that this arena or an ancestor will pass to `release`, and that `matches`, or null.
const void *arena_find(const Arena *arena, void (*release)(void *),
                       bool (*matches)(const void *resource, const void *context),
                       const void *context);

// Runs `work`. False if memory ran out in this arena or a relative of it, or on an interrupt.
bool arena_guard(Arena *arena, void (*work)(void *), void *context);
// For a library's allocation that failed.
_Noreturn void arena_out_of_memory(Arena *arena);

// An interrupt leaves guarded work as running out of memory does, when an arena next grows. Any
// thread may set it or ask for it.
void arena_set_interrupted(Arena *arena, bool interrupted);
bool arena_is_interrupted(const Arena *arena);
// For a long loop that allocates nothing.
void arena_stop_if_interrupted(Arena *arena);

// What has been allocated in it and its descendants, and not freed.
size_t arena_bytes_taken(const Arena *arena);

// Fault injection: lets `count` more allocations succeed and fails the next. Negative turns it off.
void arena_fail_after(Arena *arena, int64_t count);
