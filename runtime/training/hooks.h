// The hooks of the training loop, and the clock that runs between them.
//
// Every moment from the start of a run to its end is charged to one entry: the time up to a hook,
// which is the phase that leads to it, to `before`, and the time in its callback to `inside`.
#pragma once

#include "support/text.h"

// In the order in which they fire.
typedef enum {
  HOOK_START,
  HOOK_START_EPOCH,
  HOOK_SAMPLE,
  HOOK_FORWARD,
  HOOK_FORWARD_CRITERION,
  HOOK_BACKWARD_CRITERION,
  HOOK_BACKWARD,
  HOOK_UPDATE,
  HOOK_END_EPOCH,
  HOOK_END,
  HOOK_COUNT
} Hook;

typedef struct {
  const char *name;   // "onForward"
  const char *before; // "beforeonForward"
} HookNames;

extern const HookNames hook_names[HOOK_COUNT];

typedef struct {
  int64_t epoch;           // Counted from 0.
  int64_t steps;           // Completed so far.
  int64_t total_steps;     // Of the whole run.
  double first_loss, loss; // NaN until the first is computed.
} TrainingState;

// Giving false ends the run, without an error, once the current step is complete.
typedef bool HookCallback(void *context, Hook hook, const TrainingState *state);

typedef struct {
  int64_t count;
  double elapsed; // Seconds.
} HookTiming;

// A zeroed value has no callbacks.
typedef struct {
  struct {
    HookCallback *callback;
    void *context;
    HookTiming before, inside;
  } of[HOOK_COUNT];
  double mark; // Up to when the time has been charged.
} Hooks;

// Replaces the hook's callback. Null removes it.
void hooks_register(Hooks *hooks, Hook hook, HookCallback *callback, void *context);
void hooks_start_clock(Hooks *hooks);
// Gives the callback's answer, or true if there is none.
bool hooks_fire(Hooks *hooks, Hook hook, const TrainingState *state);

void hooks_reset_timings(Hooks *hooks);
// The timings as a JSON object: {"beforeonStart": {"count": 1, "elapsed": 0.001}, …}.
void hooks_dump_timings(const Hooks *hooks, Text *out);
