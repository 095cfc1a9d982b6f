#include "predict/drift.h"

#include <math.h>

enum { MOST_ROUNDS = 3 };

// A quiet machine's predictions are about 5% off, so a smaller drift is not worth a repeat.
static const double drift_to_repeat = 0.05, drift_to_warn = 0.1;
// A load that never lets up causes no drift. It shows as a probe far below its own best burst.
static const double least_share_of_peak = 0.75;

static double fastest_probe(const Attempt *attempts, int count) {
  double fastest = 0;
  for (int i = 0; i < count; i++) {
    fastest = fmax(fastest, attempts[i].probe);
  }
  return fastest;
}

bool measure_steadily(Arena *arena, int parts, MeasurePart *measure, void *context, PriceList *list,
                      Measurements *steps) {
  Attempt *kept = NEW_ARRAY(arena, Attempt, parts);
  for (int round = 0; round < MOST_ROUNDS; round++) {
    for (int part = 0; part < parts; part++) {
      if (round > 0 && kept[part].probe >= (1 - drift_to_repeat) * fastest_probe(kept, parts)) {
        continue;
      }
      Attempt attempt = {0};
      if (!measure(context, part, &attempt)) {
        return false;
      }
      list->repeats += round > 0;
      list->peak = fmax(list->peak, attempt.peak);
      kept[part] = attempt.probe >= kept[part].probe ? attempt : kept[part];
    }
  }
  for (int part = 0; part < parts; part++) {
    list->probe += kept[part].probe / parts;
    list->drift = fmax(list->drift, 1 - kept[part].probe / fastest_probe(kept, parts));
    for (int i = 0; i < kept[part].steps.count; i++) {
      list_push(arena, steps, kept[part].steps.items[i]);
    }
  }
  return true;
}

void warn_of_disturbed_prices(const PriceList *list, const char *device, Diags *diags) {
  const char *fault;
  if (list->drift > drift_to_warn) {
    fault = string_format(diags->arena, "its speed drifted by %.0f%%", 100 * list->drift);
  } else if (list->probe > 0 && list->probe < least_share_of_peak * list->peak) {
    fault = string_format(diags->arena, "it kept up only %.0f%% of its peak",
                          100 * list->probe / list->peak);
  } else {
    return;
  }
  Diagnostic *warning =
      diag_warning(diags, NOWHERE, "%s was disturbed while it was calibrated on %d thread%s: %s",
                   device, list->threads, list->threads == 1 ? "" : "s", fault);
  diag_hint(warning, "predictions may be as far off; run --calibrate again when it is idle");
}
