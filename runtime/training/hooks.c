#include "runtime/training/hooks.h"

#include "formats/json.h"
#include "runtime/clock.h"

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

static void add_timing(Tree *timings, const char *name, HookTiming timing) {
  Tree *entry = tree_add_map(timings, name);
  tree_add_integer(entry, "count", timing.count);
  tree_add_real(entry, "elapsed", timing.elapsed);
}

void hooks_dump_timings(const Hooks *hooks, Text *out) {
  Tree *timings = tree_new(out->arena);
  for (Hook hook = 0; hook < HOOK_COUNT; hook++) {
    add_timing(timings, hook_names[hook].before, hooks->of[hook].before);
    add_timing(timings, hook_names[hook].name, hooks->of[hook].inside);
  }
  json_write(timings, (JsonStyle){0}, out);
}
