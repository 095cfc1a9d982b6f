// Needs no generated code, so that ThreadSanitizer sees every access.
#include "tests/harness.h"

#include "runtime/clock.h"
#include "runtime/host/pool.h"

#include <float.h>
#include <stdatomic.h>
#include <time.h>

enum { MOST_THREADS = 5, MOST_TASKS = 300 };

static void count_visits(void *const *arguments, int64_t first, int64_t end, KernelFrame *frame) {
  int *visits = arguments[0];
  for (int64_t task = first; task < end; task++) {
    visits[task]++;
    frame->counts.flops++;
  }
}

static void pause_briefly(void) {
  nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
}

static void every_task_runs_once(void **state) {
  (void)state;
  for (int threads = 1; threads <= MOST_THREADS; threads++) {
    Arena *arena = arena_child(test_arena());
    Pool *pool = pool_new(arena, threads, test_diags());
    KernelFrame frames[MOST_THREADS] = {0};
    int visits[MOST_TASKS] = {0};
    for (int tasks = 0; tasks <= MOST_TASKS; tasks++) {
      pool_run(pool, &(Job){count_visits, (void *[]){visits}, tasks, false}, frames);
      if (tasks % 100 == 0) {
        pause_briefly(); // The workers fall asleep.
      }
    }
    int64_t total = 0;
    for (int i = 0; i < threads; i++) {
      total += frames[i].counts.flops;
    }
    for (int task = 0; task < MOST_TASKS; task++) {
      assert_int_equal(visits[task], MOST_TASKS - task);
    }
    assert_int_equal(total, MOST_TASKS * (MOST_TASKS + 1) / 2);
    arena_free(arena);
  }
}

typedef struct {
  atomic_int done, flushed;
} Progress;

static bool flushes_denormals(void) {
  volatile float smallest = FLT_MIN;
  volatile float half = smallest / 2;
  return half == 0;
}

// Whoever takes task 0 holds on to it until most of the others are done, its own share included.
static void stall_first_task(void *const *arguments, int64_t first, int64_t end,
                             KernelFrame *frame) {
  Progress *progress = arguments[0];
  while (first == 0 && atomic_load(&progress->done) < MOST_TASKS - end) {
    pause_briefly();
  }
  frame->counts.flops += end - first;
  atomic_fetch_add(&progress->flushed, flushes_denormals() ? (int)(end - first) : 0);
  atomic_fetch_add(&progress->done, (int)(end - first));
}

static void a_stalled_thread_loses_its_share(void **state) {
  (void)state;
  Arena *arena = arena_child(test_arena());
  Pool *pool = pool_new(arena, 2, test_diags());
  pause_briefly();
  KernelFrame frames[2] = {0};
  Progress progress = {0};
  pool_run(pool, &(Job){stall_first_task, (void *[]){&progress}, MOST_TASKS, false}, frames);
  assert_int_equal(frames[0].counts.flops + frames[1].counts.flops, MOST_TASKS);
  assert_true(frames[0].counts.flops < MOST_TASKS / 4 || frames[1].counts.flops < MOST_TASKS / 4);
  assert_int_equal(progress.flushed, MOST_TASKS);
  assert_false(flushes_denormals());
  arena_free(arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_task_runs_once),
                                     cmocka_unit_test(a_stalled_thread_loses_its_share)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
