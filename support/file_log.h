// The files that a job reads and writes. It refuses an output that is also an input or another
// output, whichever of the two is named first, and it gives a depfile its list.
//
// Reading a file logs it. Outputs are claimed ahead, so that the refusal comes before any is
// written. With no log in `diags`, everything is allowed.
#pragma once

#include "support/diag.h"
#include "support/map.h"

typedef struct {
  const char *path;
  const char *role; // As a message names it: "--save", "the depfile". Null for a file just read.
  const char *successor; // Of an input: the role of the output that may replace it, or null.
} FileUse;

typedef struct FileLog {
  Arena *arena;
  LIST(FileUse) inputs, outputs; // An input's path is here once for each of its roles.
  Map latest_input;              // By path.
  bool refused;
} FileLog;

FileLog *file_log_new(Arena *arena);

// Each gives false after an error. Paths are copied.
bool file_log_input(Diags *diags, FileUse input);
bool file_log_output(Diags *diags, const char *path, const char *role);
// The check alone, for a file that is written at once. It may be an output in the same role.
bool file_log_allows(Diags *diags, const char *path, const char *role);
