// What test programs share. All that these functions give lives until the program ends.
#pragma once

// cmocka.h needs these first.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ir/graph.h"
#include "support/tree.h"

Arena *test_arena(void);
Diags *test_diags(void); // New and empty.
const char *test_messages(const Diags *diags);
const Limits *test_limits(void);

// A number below `bound`, from a generator that is the same everywhere.
int random_below(uint64_t *state, int bound);

// In a scratch folder that is removed at the end.
const char *test_path(const char *name);
// These give the path, and make folders on the way.
const char *test_write(const char *name, const char *text);
const char *test_write_bytes(const char *name, const void *bytes, size_t size);
const char *test_read(const char *path);

typedef struct {
  int status;
  const char *output, *messages;
  const Tree *report;
  size_t output_length; // It may be binary.
} Outcome;

// Runs the command in this process. The arguments are split at spaces, except within '…'. If
// `source` is not null, it is saved as model.net, whose path becomes the last argument.
//
// A report takes much memory, so an outcome lasts only until the eighth run after it.
Outcome run_netc(const char *source, const char *format, ...) PRINTF_LIKE(2);
// Fails the test, with the messages, unless the status is 0.
Outcome run_netc_ok(const char *source, const char *format, ...) PRINTF_LIKE(2);

// Elaborates `.net` text, and fails the test if it cannot.
Graph *test_graph(const char *source, bool training);

// Follows keys and list positions: "total/macs", "ops/0/shape". Fails the test if there is none.
const Tree *report_at(const Tree *report, const char *path);
// As `tree_text` gives it: "4089184256", "[1, 1000]".
const char *report_text(const Tree *report, const char *path);

#define assert_contains(text, part) check_contains(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) check_contains(text, part, false, __FILE__, __LINE__)
void check_contains(const char *text, const char *part, bool wanted, const char *file, int line);

// Runs `test` once for each row of an array whose first member is `const char *name`, with the row
// in `*state`. Gives the number of failures.
#define run_rows(test, rows) run_row_tests(#test, test, rows, COUNT_OF(rows), sizeof((rows)[0]))
int run_row_tests(const char *group, CMUnitTestFunction test, const void *rows, int count,
                  size_t row_size);
