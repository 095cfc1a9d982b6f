// /proc/self/cgroup names the process's group in each hierarchy, and /proc/self/mountinfo says
// where that hierarchy, or in a container a part of it, is mounted. The least limit on the way from
// the group up to the mount point holds.
#include "support/control_group.h"

#include "support/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 2 * PATH_MAX };

// Gives 0 if the group in that folder sets none.
typedef int64_t ReadLimit(const char *folder);

static FILE *open_in(const char *folder, const char *name) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

static bool next_line(FILE *file, char line[LINE_BYTES]) {
  bool read = file && fgets(line, LINE_BYTES, file);
  line[read ? strcspn(line, "\n") : 0] = 0;
  return read;
}

static void close_file(FILE *file) {
  if (file) {
    (void)fclose(file);
  }
}

// The two numbers that follow `label` at the start of a line. They are 0 if absent or "max".
static int64_t read_numbers(const char *folder, const char *name, const char *label,
                            int64_t *second) {
  FILE *file = open_in(folder, name);
  char line[LINE_BYTES];
  while (next_line(file, line) && !string_starts_with(line, label)) {
  }
  close_file(file);
  char *rest;
  int64_t first = strtoll(*line ? line + strlen(label) : line, &rest, 10);
  if (second) {
    *second = strtoll(rest, NULL, 10);
  }
  return first;
}

static int64_t least_limit(int64_t a, int64_t b) {
  return b > 0 && (a <= 0 || b < a) ? b : a;
}

// Version 1 also tells the limit of the ancestors that a container cannot see.
static int64_t read_memory(const char *folder) {
  int64_t limit = least_limit(0, read_numbers(folder, "memory.max", "", NULL));
  limit = least_limit(limit, read_numbers(folder, "memory.limit_in_bytes", "", NULL));
  return least_limit(limit,
                     read_numbers(folder, "memory.stat", "hierarchical_memory_limit ", NULL));
}

static int64_t read_cores(const char *folder) {
  int64_t period;
  int64_t quota = read_numbers(folder, "cpu.max", "", &period);
  if (quota <= 0) {
    quota = read_numbers(folder, "cpu.cfs_quota_us", "", NULL);
    period = read_numbers(folder, "cpu.cfs_period_us", "", NULL);
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

static bool lists(char *names, const char *wanted) {
  while (names) {
    if (string_equal(strsep(&names, ","), wanted)) {
      return true;
    }
  }
  return false;
}

// A line is "4:cpu,cpuacct:/path". That of version 2 lists the controller "".
static const char *find_group(const char *root, const char *controller, char line[LINE_BYTES]) {
  FILE *file = open_in(root, "proc/self/cgroup");
  const char *group = NULL;
  while (!group && next_line(file, line)) {
    char *rest = line;
    strsep(&rest, ":");
    group = lists(strsep(&rest, ":"), controller) ? rest : NULL;
  }
  close_file(file);
  return group;
}

// A space is written as \040, and so on.
static char *unescaped(char *path) {
  char *out = path;
  for (const char *at = path; *at; out++) {
    bool escaped = at[0] == '\\' && strspn(at + 1, "01234567") >= 3;
    *out = (char)(escaped ? (at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0') : *at);
    at += escaped ? 4 : 1;
  }
  *out = 0;
  return path;
}

typedef struct {
  const char *top; // The group that the mount point shows.
  const char *point;
  bool is_version_2;
} Mount;

// A line is "ID PARENT DEVICE TOP POINT … - TYPE SOURCE OPTIONS". False for any other hierarchy.
static bool parse_mount(char *line, const char *controller, Mount *mount) {
  char *kind = strstr(line, " - ");
  if (!kind) {
    return false;
  }
  *kind = 0;
  kind += strlen(" - ");
  const char *type = strsep(&kind, " ");
  strsep(&kind, " ");
  char *fields[5];
  for (int i = 0; i < COUNT_OF(fields); i++) {
    fields[i] = strsep(&line, " ");
  }
  bool is_version_2 = string_equal(type, "cgroup2");
  if (!fields[4] || !(is_version_2 || (string_equal(type, "cgroup") && lists(kind, controller)))) {
    return false;
  }
  *mount = (Mount){unescaped(fields[3]), unescaped(fields[4]), is_version_2};
  return true;
}

static int64_t limit_under(const char *root, Mount mount, const char *group, ReadLimit *read) {
  size_t top_length = string_equal(mount.top, "/") ? 0 : strlen(mount.top);
  bool is_inside = strncmp(group, mount.top, top_length) == 0 &&
                   (group[top_length] == '/' || !group[top_length]) &&
                   !string_starts_with(group + top_length, "/../");
  char folder[PATH_MAX];
  if (!is_inside || snprintf(folder, sizeof folder, "%s%s%s", root, mount.point,
                             group + top_length) >= PATH_MAX) {
    return 0;
  }
  char *below_point = folder + strlen(root) + strlen(mount.point);
  int64_t limit = read(folder);
  for (char *slash; (slash = strrchr(below_point, '/'));) {
    *slash = 0;
    limit = least_limit(limit, read(folder));
  }
  return limit;
}

static int64_t find_limit(const char *root, const char *controller, ReadLimit *read) {
  FILE *mounts = open_in(root, "proc/self/mountinfo");
  char line[LINE_BYTES], group_line[LINE_BYTES];
  int64_t limit = 0;
  while (next_line(mounts, line)) {
    Mount mount;
    const char *group = parse_mount(line, controller, &mount)
                            ? find_group(root, mount.is_version_2 ? "" : controller, group_line)
                            : NULL;
    limit = group ? least_limit(limit, limit_under(root, mount, group, read)) : limit;
  }
  close_file(mounts);
  return limit;
}

int64_t control_group_memory_bytes(const char *root) {
  return find_limit(root, "memory", read_memory);
}

int64_t control_group_cores(const char *root) {
  return find_limit(root, "cpu", read_cores);
}
