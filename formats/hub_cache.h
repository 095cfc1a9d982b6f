// The folder in which Hugging Face's clients keep the models that they have downloaded.
#pragma once

#include "support/diag.h"

// The folder of a model's main branch, or null if `name` is no model of the cache.
const char *hub_cache_find(Arena *arena, Diags *diags, const char *name);
// Whether it has the form OWNER/NAME, and is likelier that than the path of a missing file.
bool hub_name_is_likely(Arena *arena, const char *name);
// Records that the name is not in the cache, with the command that fetches it, and gives false.
bool hub_cache_fail(Diags *diags, const char *name);
