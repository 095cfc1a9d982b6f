// --generate in the modes that run. Each function gives false after an error.
#pragma once

#include "driver/generation.h"
#include "driver/running/setup.h"
#include "runtime/generator.h"

// Runs the prompt. Its program is still there, for timing.
bool generating_begin(Session *session, const Program *program, const Device *device,
                      Generator *generator);
// Runs the steps after that.
bool generating_finish(Session *session, const Device *device, Generator *generator);
// In place of that: times them, and adds to the `timing` of the prompt.
bool generating_time(Session *session, const Device *device, Generator *generator, Tree *timing);

// Adds `generation` to the `validation` of the prompt.
Status validate_steps(Session *session, const Device *device, Tree *validation);
