#include "support/list.h"

#include <limits.h>
#include <string.h>

void *list_make_room(Arena *arena, void *items, int count, int *capacity, size_t item_size) {
  if (count > INT_MAX / 2) {
    arena_out_of_memory(arena);
  }
  int larger = count > 0 ? 2 * count : 2;
  void *moved = arena_alloc(arena, (size_t)larger, item_size);
  if (count > 0) {
    memcpy(moved, items, (size_t)count * item_size);
  }
  *capacity = larger;
  return moved;
}
