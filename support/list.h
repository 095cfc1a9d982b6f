// Growable arrays in an arena. A zeroed list is empty.
#pragma once

#include "support/arena.h"

#define LIST(Item)                                                                                 \
  struct {                                                                                         \
    __typeof__(Item) *items;                                                                       \
    int count, capacity;                                                                           \
  }

// The item is variadic so that it may be a compound literal.
#define list_push(arena, list, ...)                                                                \
  ((list)->items = list_with_room(arena, (list)->items, (list)->count, &(list)->capacity,          \
                                  sizeof(__typeof__(*(list)->items))),                             \
   (list)->items[(list)->count] = (__VA_ARGS__), (void)(list)->count++)

void *list_make_room(Arena *arena, void *items, int count, int *capacity, size_t item_size);

static inline void *list_with_room(Arena *arena, void *items, int count, int *capacity,
                                   size_t item_size) {
  return count < *capacity ? items : list_make_room(arena, items, count, capacity, item_size);
}

typedef LIST(const char *) StringList;
