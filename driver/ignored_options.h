// An option that its mode never takes is refused, by the table of options. One that the mode takes
// may still do nothing, for this model or beside these other options, and that gets a warning.
#pragma once

#include "driver/session.h"

// Call it once the mode has run.
void warn_of_ignored_options(const Session *session);
