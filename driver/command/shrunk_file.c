// The fault may come on any thread, inside any call, so the handler allocates nothing and takes no
// lock.
#include "driver/command/shrunk_file.h"

#include <netc.h>

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_BYTES = PATH_MAX + 128 };

static bool read_line(int descriptor, char line[LINE_BYTES]) {
  size_t length = 0;
  char c = 0;
  while (read(descriptor, &c, 1) == 1 && c != '\n') {
    line[length] = c;
    length += length < LINE_BYTES - 1;
  }
  line[length] = 0;
  return c == '\n';
}

// The path lies in `line`. Null if no file is mapped there.
static const char *file_mapped_at(uintptr_t address, char line[LINE_BYTES]) {
  int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  const char *path = NULL;
  while (maps >= 0 && !path && read_line(maps, line)) {
    char *rest;
    bool within = strtoull(line, &rest, 16) <= address && address < strtoull(rest + 1, NULL, 16);
    path = within ? strchr(line, '/') : NULL;
  }
  if (maps >= 0) {
    close(maps);
  }
  return path;
}

static bool say(const char *text) {
  return write(STDERR_FILENO, text, strlen(text)) >= 0;
}

static void on_bus_error(int number, siginfo_t *fault, void *context) {
  (void)context;
  char line[LINE_BYTES];
  const char *path =
      fault->si_code == BUS_ADRERR ? file_mapped_at((uintptr_t)fault->si_addr, line) : NULL;
  if (path) {
    (void)(say(path) &&
           say(": error: this file shrank or became unreadable while netc was using it\n"));
    _exit(NETC_BAD_INPUT);
  }
  (void)signal(number, SIG_DFL);
  (void)raise(number);
}

void catch_shrunk_files(void) {
  sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
            NULL);
}
