#include "support/machine.h"

#include "support/control_group.h"

#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LINE_BYTES = 64, CACHE_ENTRIES = 6 };

// Empty if the file cannot be read.
static void read_line(const char *path, char line[LINE_BYTES]) {
  FILE *file = fopen(path, "re");
  if (!file || !fgets(line, LINE_BYTES, file)) {
    line[0] = 0;
  }
  if (file) {
    (void)fclose(file);
  }
}

static int64_t lower_to(int64_t value, int64_t limit) {
  return limit > 0 && limit < value ? limit : value;
}

int64_t machine_memory_bytes(void) {
  int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  bytes = lower_to(bytes, control_group_memory_bytes(""));
  struct rlimit address_space;
  if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur < INT64_MAX) {
    bytes = lower_to(bytes, (int64_t)address_space.rlim_cur);
  }
  return bytes;
}

int machine_core_count(void) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  cores = lower_to(cores, control_group_cores(""));
  return cores > 1 ? (int)cores : 1;
}

static void read_cache_fact(int index, const char *fact, char line[LINE_BYTES]) {
  char path[2 * LINE_BYTES];
  (void)snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, fact);
  read_line(path, line);
}

int64_t machine_cache_bytes(int level) {
  for (int index = 0; index < CACHE_ENTRIES; index++) {
    char line[LINE_BYTES];
    read_cache_fact(index, "level", line);
    if (strtol(line, NULL, 10) != level) {
      continue;
    }
    read_cache_fact(index, "type", line);
    if (line[0] != 'I') { // Not "Instruction".
      read_cache_fact(index, "size", line);
      return strtoll(line, NULL, 10) * 1024; // "32K"
    }
  }
  return 0;
}
