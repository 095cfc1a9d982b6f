// From the options to a program, and to the target and device that run it.
#pragma once

#include "driver/session.h"
#include "runtime/program.h"

// From --target and --plain.
const Target *session_target(const Session *session);

// Each of these gives null or false after an error. A null `model` is one.
bool session_is_for_cpu(Session *session);
Device *session_device(Session *session);
// With the backward pass that the options ask for.
bool session_program(Session *session, const Graph *model, Program *program);
// With this one, or with none.
bool session_program_of(Session *session, const Graph *model, const Backward *backward,
                        Program *program);

// `--validate` on a model that is already loaded.
Status validate_model(Session *session, const Graph *model);
