// Least squares on relative errors, one price at a time so that none turns negative. A weak pull
// towards the assumed prices settles those that the measurements cannot tell apart.
#include "predict/pricing.h"

#include <math.h>

enum { SWEEPS = 400 };

// Doubling a price from the assumed one weighs as much as one step that is 7% off.
static const double pull = 0.005;

// Long steps make up a model's time, and are measured more surely.
static double weight_of(const Measurement *measurement) {
  return fmin(1, sqrt(measurement->seconds / 500e-6));
}

static double relative_error(const Measurement *measurement, const Resources *prices) {
  double seconds = 0;
  for (int r = 0; r < RESOURCE_COUNT; r++) {
    seconds += prices->of[r] * measurement->amounts.of[r];
  }
  return seconds / measurement->seconds - 1;
}

static Resources fit_kernel(const Measurement *const *measurements, int count, Resources assumed) {
  Resources prices = assumed;
  for (int sweep = 0; sweep < SWEEPS; sweep++) {
    for (int r = 0; r < RESOURCE_COUNT; r++) {
      // In units of the assumed price.
      double slope = pull * (prices.of[r] / assumed.of[r] - 1);
      double curvature = pull;
      for (int i = 0; i < count; i++) {
        const Measurement *m = measurements[i];
        double effect = assumed.of[r] * m->amounts.of[r] / m->seconds;
        slope += weight_of(m) * effect * relative_error(m, &prices);
        curvature += weight_of(m) * effect * effect;
      }
      prices.of[r] = fmax(0, prices.of[r] - assumed.of[r] * slope / curvature);
    }
  }
  return prices;
}

void prices_fit(Arena *arena, const Measurement *measurements, int count, PriceList *list) {
  bool *fitted = NEW_ARRAY(arena, bool, count);
  for (int first = 0; first < count; first++) {
    const char *kernel = measurements[first].kernel;
    LIST(const Measurement *) alike = {0};
    for (int i = first; i < count; i++) {
      if (!fitted[i] && measurements[i].seconds > 0 &&
          string_equal(measurements[i].kernel, kernel)) {
        fitted[i] = true;
        list_push(arena, &alike, &measurements[i]);
      }
    }
    if (alike.count > 0) {
      KernelPrices entry = {kernel, fit_kernel(alike.items, alike.count, prices_assumed(list))};
      list_push(arena, &list->kernels, entry);
    }
  }
}
