// The model of time. A step consumes a few resources, in amounts that the plan shows, and each
// kernel has a price for each resource. `--calibrate` fits the prices to measured steps.
#pragma once

#include "plan/plan.h"

typedef enum {
  RESOURCE_CALL,
  RESOURCE_FLOP,        // Raised by the wait for the last task, when tasks do not split evenly.
  RESOURCE_ELEMENTWISE, // The fused element-wise work, in instructions per element.
  RESOURCE_NEAR_BYTE,   // Moved within the caches.
  RESOURCE_FAR_BYTE,    // Fetched from memory.
  RESOURCE_COUNT
} Resource;

extern const char *const resource_names[RESOURCE_COUNT];

// Amounts, or prices in seconds.
typedef struct {
  double of[RESOURCE_COUNT];
} Resources;

typedef struct {
  const char *kernel;
  Resources prices;
} KernelPrices;

// For one machine on one number of threads.
typedef struct {
  int threads;
  double peak, bandwidth; // FLOPs and bytes per second.
  // The probe's sustained FLOPs per second while the prices were measured. 0 if the file lacks it.
  double probe;
  double drift; // The share by which the probe's slowest reading fell short of its fastest.
  int repeats;  // Of measurements that were disturbed.
  LIST(KernelPrices) kernels;
} PriceList;

// By step.
Resources *plan_resources(Arena *arena, const Plan *plan);

double price_step(const PriceList *list, const char *kernel, const Resources *amounts);

typedef struct {
  const char *kernel;
  Resources amounts;
  double seconds;
} Measurement;

// Fills in `list->kernels`, so that the relative errors are least.
void prices_fit(Arena *arena, const Measurement *measurements, int count, PriceList *list);
// What a kernel that was never measured is taken to cost.
Resources prices_assumed(const PriceList *list);
