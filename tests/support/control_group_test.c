// Each case is a tree like /proc and /sys/fs/cgroup, laid out as the kernel's documentation of
// control groups describes them.
#include "tests/harness.h"

#include "support/control_group.h"

typedef struct {
  const char *name, *groups, *mounts;
  const char *files[6][2];
  int64_t bytes, cores;
} Case;

#define DISK "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define V2(top, point) "30 22 0:26 " top " " point " rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
#define V1(top, names) "31 22 0:27 " top " /cg/" names " rw - cgroup cgroup rw," names "\n"

static const Case cases[] = {
    {"version 2",
     "0::/a/b\n",
     DISK V2("/", "/cg"),
     {{"cg/a/b/memory.max", "1000\n"},
      {"cg/a/b/cpu.max", "150000 100000\n"},
      {"cg/a/other/memory.max", "5\n"}},
     1000,
     2},
    {"an ancestor is stricter",
     "0::/a/b\n",
     DISK V2("/", "/cg"),
     {{"cg/a/b/memory.max", "max\n"},
      {"cg/a/memory.max", "700\n"},
      {"cg/memory.max", "900\n"},
      {"cg/a/b/cpu.max", "800000 100000\n"},
      {"cg/a/cpu.max", "max 100000\n"},
      {"cg/cpu.max", "300000 100000\n"}},
     700,
     3},
    {"a namespace of its own",
     "0::/\n",
     V2("/", "/cg"),
     {{"cg/memory.max", "64\n"}, {"cg/cpu.max", "1000 100000\n"}, {"memory.max", "1\n"}},
     64,
     1},
    {"version 1, with a group in each hierarchy",
     "5:cpuset:/x\n4:memory:/m\n3:cpu,cpuacct:/c/d\n0::/\n",
     V1("/", "cpuset") V1("/", "memory") V1("/", "cpu,cpuacct") V2("/", "/cg/unified"),
     {{"cg/memory/m/memory.limit_in_bytes", "4096\n"},
      {"cg/memory/memory.limit_in_bytes", "9223372036854771712\n"},
      {"cg/cpu,cpuacct/c/d/cpu.cfs_quota_us", "-1\n"},
      {"cg/cpu,cpuacct/c/d/cpu.cfs_period_us", "100000\n"},
      {"cg/cpu,cpuacct/c/cpu.cfs_quota_us", "200000\n"},
      {"cg/cpu,cpuacct/c/cpu.cfs_period_us", "50000\n"}},
     4096,
     4},
    {"a container that sees only its own part",
     "4:memory:/pod/box/job\n",
     V1("/pod/box", "memory"),
     {{"cg/memory/job/memory.limit_in_bytes", "300\n"}},
     300,
     0},
    {"an ancestor that it cannot see",
     "4:memory:/pod/box\n",
     V1("/pod/box", "memory"),
     {{"cg/memory/memory.limit_in_bytes", "300\n"},
      {"cg/memory/memory.stat", "cache 1\nhierarchical_memory_limit 200\n"}},
     200,
     0},
    {"the mount of another's group",
     "0::/boxes\n",
     V2("/box", "/cg"),
     {{"cg/memory.max", "64\n"}},
     0,
     0},
    {"a group outside the namespace",
     "0::/../x\n",
     V2("/", "/cg"),
     {{"cg/memory.max", "64\n"}},
     0,
     0},
    {"a space and a colon",
     "0::/a:b\n",
     V2("/", "/c\\040g"),
     {{"c g/a:b/memory.max", "8\n"}},
     8,
     0},
    {"damaged lines",
     "\n0\n0:\n",
     "\n - \n1 - cgroup2\n" V2("/", "/cg"),
     {{"cg/memory.max", "64\n"}},
     0,
     0},
};

static void limits_are_the_groups_own(void **state) {
  const Case *row = *state;
  Arena *arena = test_arena();
  test_write(string_format(arena, "%s/proc/self/cgroup", row->name), row->groups);
  test_write(string_format(arena, "%s/proc/self/mountinfo", row->name), row->mounts);
  for (int i = 0; i < COUNT_OF(row->files) && row->files[i][0]; i++) {
    test_write(string_format(arena, "%s/%s", row->name, row->files[i][0]), row->files[i][1]);
  }
  assert_int_equal(control_group_memory_bytes(test_path(row->name)), row->bytes);
  assert_int_equal(control_group_cores(test_path(row->name)), row->cores);
}

int main(void) {
  return run_rows(limits_are_the_groups_own, cases);
}
