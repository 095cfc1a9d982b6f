// The limits that this process's control group and its ancestors set, in version 1 or 2.
#pragma once

#include <stdint.h>

// Both give 0 if there is none. `root` goes before every path, so it is "" for this machine.
int64_t control_group_memory_bytes(const char *root);
// A quota of CPU time, in cores, rounded up.
int64_t control_group_cores(const char *root);
