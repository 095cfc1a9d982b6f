// Holding signals back on one thread, which leaves the program's handlers as they are.
#pragma once

#include <signal.h>
#include <stddef.h>

// Holds those that ask a program to end, and gives the mask from before. A thread that is started
// meanwhile never receives them.
static inline sigset_t signals_hold(void) {
  static const int endings[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGALRM,
                                SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
  sigset_t held, before;
  sigemptyset(&held);
  for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
    sigaddset(&held, endings[i]);
  }
  pthread_sigmask(SIG_BLOCK, &held, &before);
  return before;
}

static inline void signals_restore(const sigset_t *before) {
  pthread_sigmask(SIG_SETMASK, before, NULL);
}
