// A process that a signal ends in the middle of a write leaves the old file or the new one, and
// nothing else.
#include "tests/harness.h"

#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
  const char *name;
  int signal;           // SIGXFSZ comes halfway through the data, and the others before the rename.
  bool no_unnamed_file; // As on NFS.
  const char *left;
} Case;

static const Case cases[] = {
    {"ended while writing", SIGXFSZ, false, "old"},
    {"interrupted before the rename", SIGINT, false, "a new text"},
    {"terminated before the rename of a named draft", SIGTERM, true, "a new text"},
};

static const Case *running;

// These two take the place of the C library's.
int linkat(int fromfd, const char *from, int tofd, const char *to, int flags) {
  if (running && running->no_unnamed_file) {
    errno = EOPNOTSUPP;
    return -1;
  }
  return (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}

int rename(const char *old, const char *new) {
  if (running) {
    (void)raise(running->signal);
  }
  return renameat(AT_FDCWD, old, AT_FDCWD, new);
}

static void only_a_whole_file_is_left(void **state) {
  const Case *row = *state;
  const char *path = test_write("folder/file", "old");
  pid_t child = fork();
  if (child == 0) {
    running = row;
    (void)signal(row->signal, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (row->signal == SIGXFSZ) {
      setrlimit(RLIMIT_FSIZE, &(struct rlimit){5, 5});
    }
    Bytes bytes = string_bytes("a new text");
    _exit(file_write(test_diags(), path, &bytes, 1));
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == row->signal);
  assert_string_equal(test_read(path), row->left);
  glob_t drafts;
  assert_int_equal(glob(test_path("folder/.[!.]*"), 0, NULL, &drafts), GLOB_NOMATCH);
}

int main(void) {
  return run_rows(only_a_whole_file_is_left, cases);
}
