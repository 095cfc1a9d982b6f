#include "runtime/training/hooks.h"

#include "runtime/clock.h"

#include <inttypes.h>
#include <math.h>

#define NAMES(name)                                                                                \
  { name, "before" name }

const HookNames hook_names[HOOK_COUNT] = {
    [HOOK_START] = NAMES("onStart"),
    [HOOK_START_EPOCH] = NAMES("onStartEpoch"),
    [HOOK_SAMPLE] = NAMES("onSample"),
    [HOOK_FORWARD] = NAMES("onForward"),
    [HOOK_FORWARD_CRITERION] = NAMES("onForwardCriterion"),
    [HOOK_BACKWARD_CRITERION] = NAMES("onBackwardCriterion"),
    [HOOK_BACKWARD] = NAMES("onBackward"),
    [HOOK_UPDATE] = NAMES("onUpdate"),
    [HOOK_END_EPOCH] = NAMES("onEndEpoch"),
    [HOOK_END] = NAMES("onEnd"),
};

void hooks_register(Hooks *hooks, Hook hook, HookCallback *callback, void *context) {
  hooks->of[hook].callback = callback;
  hooks->of[hook].context = context;
}

void hooks_start_clock(Hooks *hooks) {
  hooks->mark = clock_seconds();
}

static void charge(Hooks *hooks, HookTiming *timing) {
  double now = clock_seconds();
  timing->count++;
  timing->elapsed += now - hooks->mark;
  hooks->mark = now;
}

bool hooks_fire(Hooks *hooks, Hook hook, const TrainingState *state) {
  charge(hooks, &hooks->of[hook].before);
  HookCallback *callback = hooks->of[hook].callback;
  bool go_on = !callback || callback(hooks->of[hook].context, hook, state);
  charge(hooks, &hooks->of[hook].inside);
  return go_on;
}

void hooks_reset_timings(Hooks *hooks) {
  for (Hook hook = 0; hook < HOOK_COUNT; hook++) {
    hooks->of[hook].before = hooks->of[hook].inside = (HookTiming){0};
  }
  hooks_start_clock(hooks);
}

// Seconds are written from whole nanoseconds, since a caller's locale may put a comma in "%f".
static void dump_timing(Text *out, const char *name, HookTiming timing, bool last) {
  enum { NANOSECONDS = 1000000000 };
  int64_t elapsed = llround(timing.elapsed * NANOSECONDS);
  text_printf(out, "  \"%s\": {\"count\": %" PRId64 ", \"elapsed\": %" PRId64 ".%09" PRId64 "}%s\n",
              name, timing.count, elapsed / NANOSECONDS, elapsed % NANOSECONDS, last ? "" : ",");
}

void hooks_dump_timings(const Hooks *hooks, Text *out) {
  text_add(out, "{\n");
  for (Hook hook = 0; hook < HOOK_COUNT; hook++) {
    dump_timing(out, hook_names[hook].before, hooks->of[hook].before, false);
    dump_timing(out, hook_names[hook].name, hooks->of[hook].inside, hook == HOOK_COUNT - 1);
  }
  text_add(out, "}\n");
}
