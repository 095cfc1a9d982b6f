// The training loop: for each epoch, for each shuffled batch, the phases of one compiled step, with
// a hook after each.
#pragma once

#include "runtime/executor.h"
#include "runtime/training/dataset.h"
#include "runtime/training/hooks.h"

extern const Hook hook_after_phase[PHASE_COUNT];

typedef struct {
  // The caller sets these.
  Executor *executor;
  Dataset dataset;
  int loss_output; // Its place among the outputs of `dataset.step`.
  Random shuffling;
  Hooks hooks;
  // Called between steps now and then, and after the last. May be null.
  void (*progress)(void *context, const TrainingState *state);
  void *progress_context;

  int64_t phases_run; // In all runs together.

  // Of the latest run.
  TrainingState state;
  LIST(double) epoch_losses; // The mean over each epoch's steps.
  double seconds;
} Trainer;

// False, with an error that names the step, if the loss stops being finite or an index is out of
// range. The weights are then those from before that step.
bool trainer_run(Trainer *trainer, int64_t steps, Diags *diags);
