#include "runtime/training/trainer.h"

#include "support/file.h"

#include <inttypes.h>
#include <math.h>

const Hook hook_after_phase[PHASE_COUNT] = {
    [PHASE_FORWARD] = HOOK_FORWARD,
    [PHASE_LOSS] = HOOK_FORWARD_CRITERION,
    [PHASE_LOSS_BACKWARD] = HOOK_BACKWARD_CRITERION,
    [PHASE_BACKWARD] = HOOK_BACKWARD,
    [PHASE_UPDATE] = HOOK_UPDATE,
};

typedef struct {
  Trainer *trainer;
  Diags *diags;
  bool stopping; // A callback has asked for the end.
  double next_progress;
} Run;

static void fire(Run *run, Hook hook) {
  run->stopping |= !hooks_fire(&run->trainer->hooks, hook, &run->trainer->state);
}

static bool has_steps_left(const Run *run) {
  return !run->stopping && run->trainer->state.steps < run->trainer->state.total_steps;
}

static bool load_batch(const Trainer *trainer, int64_t batch, Diags *diags) {
  const Dataset *dataset = &trainer->dataset;
  for (int i = 0; i < dataset->columns.count; i++) {
    const DataColumn *column = &dataset->columns.items[i];
    Bytes stored = {column->samples.data, tensor_bytes(column->samples)};
    if (column->path && !file_still_holds(dataset->arena, diags, stored)) {
      return false;
    }
    DType held = executor_plan(trainer->executor)->inputs.items[column->input].dtype;
    dataset_fill(dataset, column, batch, held, executor_input(trainer->executor, column->input));
  }
  return true;
}

static bool read_loss(Run *run) {
  Trainer *trainer = run->trainer;
  TrainingState *state = &trainer->state;
  DType dtype = executor_plan(trainer->executor)->outputs.items[trainer->loss_output].dtype;
  double loss = element_as_real(dtype, executor_output(trainer->executor, trainer->loss_output), 0);
  if (isfinite(loss)) {
    state->first_loss = state->steps == 0 ? loss : state->first_loss;
    state->loss = loss;
    return true;
  }
  Diagnostic *error =
      diag_error(run->diags, NOWHERE, "the loss became %s at step %" PRId64 " of %" PRId64,
                 isnan(loss) ? "NaN" : "infinite", state->steps + 1, state->total_steps);
  if (state->steps == 0) {
    diag_hint(error, "nothing was learned yet: look for NaNs or huge values in the data");
  } else {
    diag_hint(error, "it was %.4g a step earlier: try a lower --lr, and check the data for NaNs",
              state->loss);
  }
  return false;
}

// A step can take less time than drawing a bar does.
static void report_progress(Run *run) {
  const double interval_seconds = 0.1;
  const Trainer *trainer = run->trainer;
  if (trainer->progress && (trainer->hooks.mark >= run->next_progress || !has_steps_left(run))) {
    run->next_progress = trainer->hooks.mark + interval_seconds;
    trainer->progress(trainer->progress_context, &trainer->state);
  }
}

static bool run_step(Run *run, int64_t batch) {
  Trainer *trainer = run->trainer;
  if (!load_batch(trainer, batch, run->diags)) {
    return false;
  }
  fire(run, HOOK_SAMPLE);
  for (Phase phase = 0; phase < PHASE_COUNT; phase++) {
    trainer->phases_run++;
    if (!executor_run_phase(trainer->executor, phase, run->diags)) {
      diag_hint(diag_last(run->diags), "this happened at step %" PRId64, trainer->state.steps + 1);
      return false;
    }
    if (phase == PHASE_LOSS && !read_loss(run)) {
      return false;
    }
    trainer->state.steps += phase == PHASE_UPDATE;
    fire(run, hook_after_phase[phase]);
  }
  report_progress(run);
  return true;
}

static bool run_epoch(Run *run) {
  Trainer *trainer = run->trainer;
  dataset_shuffle(&trainer->dataset, &trainer->shuffling);
  fire(run, HOOK_START_EPOCH);
  double total = 0;
  int64_t batch = 0;
  for (; batch < dataset_batch_count(&trainer->dataset) && has_steps_left(run); batch++) {
    if (!run_step(run, batch)) {
      return false;
    }
    total += trainer->state.loss;
  }
  if (batch > 0) {
    list_push(trainer->dataset.arena, &trainer->epoch_losses, total / (double)batch);
  }
  fire(run, HOOK_END_EPOCH);
  return true;
}

bool trainer_run(Trainer *trainer, int64_t steps, Diags *diags) {
  Run run = {.trainer = trainer, .diags = diags};
  trainer->state = (TrainingState){.total_steps = steps, .first_loss = NAN, .loss = NAN};
  trainer->epoch_losses.count = 0;
  hooks_start_clock(&trainer->hooks);
  double start = trainer->hooks.mark;
  fire(&run, HOOK_START);
  for (int64_t epoch = 0; has_steps_left(&run); epoch++) {
    trainer->state.epoch = epoch;
    if (!run_epoch(&run)) {
      return false;
    }
  }
  fire(&run, HOOK_END);
  trainer->seconds = trainer->hooks.mark - start;
  return true;
}
