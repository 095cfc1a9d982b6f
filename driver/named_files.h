// The files that the options name.
#pragma once

#include "driver/session.h"

// Enters them in the session's log before any is opened, so that an output that would overwrite
// another file is refused before the work begins. False after an error.
bool log_named_files(Session *session);
