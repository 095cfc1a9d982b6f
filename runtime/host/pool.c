// Each thread starts on its own contiguous share of a job's tasks, so that consecutive kernels find
// their data in the same core's cache. It takes the share piece by piece, and then helps with the
// others'. The caller never waits for a worker that has not joined the job, so a core that is busy
// elsewhere costs at most the piece that it holds.
//
// Workers spin between jobs, which follow each other within microseconds, and sleep after a while.
#include "runtime/host/pool.h"

#include "support/signals.h"

#include "runtime/clock.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

enum { CACHE_LINE = 64, SPINS_PER_YIELD = 256, SMALLEST_PIECE_OF_SHARE = 32 };
static const double SPIN_SECONDS = 1e-3;

// The pool's state is one word: the job's number, whether it may be joined, and the workers in it.
static const uint64_t WORKERS_INSIDE = (1 << 20) - 1, OPEN = 1 << 20, NEXT_JOB = 1 << 21;

typedef struct {
  _Atomic int64_t next;
  int64_t end, smallest_piece;
  char apart[2 * CACHE_LINE];
} Share;

typedef struct {
  Pool *pool;
  int index;
  pthread_t thread;
} Worker;

struct Pool {
  int thread_count, started;
  Worker *workers;
  Share *shares;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  atomic_int sleepers;
  atomic_bool stopping;

  _Atomic uint64_t state;
  Job job;
  KernelFrame *frames;
};

#if defined(__x86_64__)
enum { FLUSH_DENORMALS = 0x8040 };

static uint64_t swap_float_mode(uint64_t keep, uint64_t set) {
  unsigned mode = _mm_getcsr();
  _mm_setcsr((unsigned)((mode & keep) | set));
  return mode;
}

static void relax(void) {
  _mm_pause();
}
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };

static uint64_t swap_float_mode(uint64_t keep, uint64_t set) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  __asm__ volatile("msr fpcr, %0" : : "r"((mode & keep) | set));
  return mode;
}

static void relax(void) {
  __asm__ volatile("yield");
}
#else
enum { FLUSH_DENORMALS = 0 };

static uint64_t swap_float_mode(uint64_t keep, uint64_t set) {
  return keep & set;
}

static void relax(void) {}
#endif

// True now and then, when it has also offered the core to another thread.
static bool spin(int *spins) {
  relax();
  if (++*spins < SPINS_PER_YIELD) {
    return false;
  }
  *spins = 0;
  sched_yield();
  return true;
}

// Pieces shrink towards the end of a share, so that the threads finish together.
static void drain(const Job *job, Share *share, KernelFrame *frame) {
  int64_t first = atomic_load_explicit(&share->next, memory_order_relaxed);
  while (first < share->end) {
    int64_t left = share->end - first;
    int64_t piece = left / 3 > share->smallest_piece ? left / 3 : share->smallest_piece;
    int64_t end = first + (piece < left ? piece : left);
    if (atomic_compare_exchange_weak(&share->next, &first, end)) {
      job->function(job->arguments, first, end, frame);
      first = end;
    }
  }
}

static void work(Pool *pool, int index) {
  Job job = pool->job;
  for (int i = 0; i < pool->thread_count; i++) {
    drain(&job, &pool->shares[(index + i) % pool->thread_count], &pool->frames[index]);
  }
}

static bool has_news(Pool *pool, uint64_t seen_job) {
  return atomic_load(&pool->state) / NEXT_JOB != seen_job || atomic_load(&pool->stopping);
}

static void await_job(Pool *pool, uint64_t seen_job) {
  double deadline = clock_seconds() + SPIN_SECONDS;
  for (int spins = 0; !has_news(pool, seen_job);) {
    if (spin(&spins) && clock_seconds() > deadline) {
      pthread_mutex_lock(&pool->lock);
      atomic_fetch_add(&pool->sleepers, 1);
      while (!has_news(pool, seen_job)) {
        pthread_cond_wait(&pool->wake, &pool->lock);
      }
      atomic_fetch_sub(&pool->sleepers, 1);
      pthread_mutex_unlock(&pool->lock);
    }
  }
}

static void *worker_main(void *context) {
  Worker *worker = context;
  Pool *pool = worker->pool;
  swap_float_mode(UINT64_MAX, FLUSH_DENORMALS);
  while (!atomic_load(&pool->stopping)) {
    uint64_t state = atomic_load(&pool->state);
    if (state & OPEN) {
      if (!atomic_compare_exchange_weak(&pool->state, &state, state + 1)) {
        continue;
      }
      work(pool, worker->index);
      atomic_fetch_sub(&pool->state, 1);
    }
    await_job(pool, state / NEXT_JOB);
  }
  return NULL;
}

static void wake_workers(Pool *pool) {
  pthread_mutex_lock(&pool->lock);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->lock);
}

static void pool_stop(void *resource) {
  Pool *pool = resource;
  atomic_store(&pool->stopping, true);
  wake_workers(pool);
  for (int i = 0; i < pool->started; i++) {
    pthread_join(pool->workers[i].thread, NULL);
  }
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->lock);
}

Pool *pool_new(Arena *arena, int threads, Diags *diags) {
  Pool *pool = NEW(arena, Pool);
  pool->thread_count = threads;
  pool->workers = NEW_ARRAY(arena, Worker, threads);
  pool->shares = NEW_ARRAY(arena, Share, threads);
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->wake, NULL);
  arena_defer(arena, pool_stop, pool);
  for (; pool->started < threads - 1; pool->started++) {
    Worker *worker = &pool->workers[pool->started];
    *worker = (Worker){.pool = pool, .index = pool->started + 1};
    sigset_t before = signals_hold(); // Else a worker would take one that the caller holds back.
    int error = pthread_create(&worker->thread, NULL, worker_main, worker);
    signals_restore(&before);
    if (error) {
      diag_hint(diag_error(diags, NOWHERE, "cannot start thread %d of %d: %s", worker->index + 1,
                           threads, strerror(error)),
                "ask for fewer with --threads");
      return NULL;
    }
  }
  return pool;
}

static void run_shared(Pool *pool, const Job *job, KernelFrame *frames) {
  pool->job = *job;
  pool->frames = frames;
  int64_t each = job->task_count / pool->thread_count, over = job->task_count % pool->thread_count;
  int64_t first = 0;
  for (int i = 0; i < pool->thread_count; i++) {
    Share *share = &pool->shares[i];
    atomic_store_explicit(&share->next, first, memory_order_relaxed);
    first += each + (i < over);
    share->end = first;
    share->smallest_piece = each / SMALLEST_PIECE_OF_SHARE + 1;
  }
  atomic_fetch_add(&pool->state, NEXT_JOB + OPEN);
  if (atomic_load(&pool->sleepers) > 0) {
    wake_workers(pool);
  }
  work(pool, 0);
  atomic_fetch_sub(&pool->state, OPEN);
  for (int spins = 0; atomic_load(&pool->state) & WORKERS_INSIDE;) {
    spin(&spins);
  }
}

void pool_run(Pool *pool, const Job *job, KernelFrame *frames) {
  uint64_t mode = swap_float_mode(UINT64_MAX, FLUSH_DENORMALS);
  if (job->alone || job->task_count <= 1 || pool->thread_count == 1) {
    job->function(job->arguments, 0, job->task_count, &frames[0]);
  } else {
    run_shared(pool, job, frames);
  }
  swap_float_mode(0, mode);
}
