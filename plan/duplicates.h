// Part of `plan_finish`.
#pragma once

#include "plan/plan.h"

// Where equal steps make two temporaries from the same weights, all readers get the first. So a
// weight that is used many times is packed once. The second's steps are left, dead.
void plan_merge_duplicates(Plan *plan);
