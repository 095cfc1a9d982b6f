// The loads and stores of a nest.
#pragma once

#include "codegen/cpu/terms.h"
#include "plan/cpu/nest/nest.h"

// An access of a nest at one point, for `lanes` positions along the vector axis.
typedef struct {
  const Nest *nest;
  const Access *access;
  Val base;
  const Val *forms; // The value of each of the nest's forms in the first lane.
  const Val *terms;
  int lanes;
} Site;

Val emit_site_load(Emitter *e, const Site *site);
void emit_site_store(Emitter *e, const Site *site, Val value);
