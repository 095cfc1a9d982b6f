// Whether a timing ran on the machine as it was calibrated.
#pragma once

#include "support/diag.h"
#include "support/tree.h"

// For a report with `timing` and a calibrated `prediction`: adds `timing.against_calibration`, and
// warns if the two cannot be expected to agree. Other reports are left alone.
void machine_speed_check(Tree *report, Diags *diags);
