// `-MD`: a rule in Make's syntax that names every file behind the `-o` file.
#pragma once

#include "driver/session.h"

bool depfile_write(Session *session);
// Null if the options ask for none.
const char *depfile_path(const Session *session);
