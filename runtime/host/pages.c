#include "runtime/host/pages.h"

#include "plan/plan.h"

#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

typedef struct {
  void *mapping;
  size_t mapping_size;
} Pages;

static size_t round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

static void release(void *resource) {
  Pages *pages = resource;
  if (pages->mapping) {
    munmap(pages->mapping, pages->mapping_size);
  }
}

static uint8_t *map(Pages *pages, size_t size, int protection) {
  void *mapping = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    return NULL;
  }
  pages->mapping = mapping;
  pages->mapping_size = size;
  return mapping;
}

// The data ends as near to the last page, which nothing may touch, as its alignment allows.
static uint8_t *map_guarded(Pages *pages, size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = round_up(size, page);
  uint8_t *start = map(pages, usable + 2 * page, PROT_NONE);
  if (!start || mprotect(start + page, usable, PROT_READ | PROT_WRITE) != 0) {
    return NULL;
  }
  return start + page + usable - round_up(size, BUFFER_ALIGNMENT);
}

// Huge pages spare the TLB and most page faults. Only whole ones are asked for, so none is wasted.
static uint8_t *map_huge(Pages *pages, size_t size) {
  uint8_t *start = map(pages, size + HUGE_PAGE, PROT_READ | PROT_WRITE);
  if (!start) {
    return NULL;
  }
  start += round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
  madvise(start, size - size % HUGE_PAGE, MADV_HUGEPAGE);
  return start;
}

void *pages_new(Arena *arena, size_t size, bool guarded) {
  Pages *pages = NEW(arena, Pages);
  arena_defer(arena, release, pages);
  return guarded             ? map_guarded(pages, size)
         : size >= HUGE_PAGE ? map_huge(pages, size)
                             : map(pages, size + 1, PROT_READ | PROT_WRITE);
}
