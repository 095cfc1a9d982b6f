// `--train` in two halves, so that a caller of the library can register hooks between them.
#pragma once

#include "driver/session.h"
#include "runtime/training/hooks.h"

typedef struct Training Training;

// Loads the model, its weights and the data as the session's options say, and compiles a step.
Status training_open(Session *session, Training **training);
Hooks *training_hooks(Training *training);
// Trains, fills the session's report, and writes the files of `--save` and `--timing-json`. A
// second call goes on from the weights that the first left.
Status training_run(Training *training);
// Writes the current weights and buffers as safetensors.
bool training_save(Training *training, const char *path);
