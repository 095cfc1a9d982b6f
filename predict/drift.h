// A calibration holds only while the machine keeps one speed. A fixed probe, which runs beside
// every measurement, tells when it does not.
#pragma once

#include "predict/pricing.h"

typedef LIST(Measurement) Measurements;

// One try at one part of a calibration. Rates are in FLOPs per second.
typedef struct {
  Measurements steps;
  double probe, peak;
} Attempt;

// False after an error.
typedef bool MeasurePart(void *context, int part, Attempt *attempt);

// Measures every part, repeats those that were disturbed, and gives the steps of each part's best
// attempt. Sets the list's `peak`, `probe`, `drift` and `repeats`. False after an error.
bool measure_steadily(Arena *arena, int parts, MeasurePart *measure, void *context, PriceList *list,
                      Measurements *steps);

// Warns if the machine was busy or unsteady while these prices were measured.
void warn_of_disturbed_prices(const PriceList *list, const char *device, Diags *diags);
