// Predicts a run on a calibrated device by pricing the plan that `--time` would run there.
#pragma once

#include "driver/session.h"
#include "predict/device_file.h"

// For --threads, or else for the most threads that were measured.
PriceList calibrated_prices(Session *session, const DeviceFile *device);

// The seconds that go to each of the model's nodes in each phase, at
// [phase * model->nodes.count + id]. A fused group's time goes to its first op. Null after an
// error.
double *calibrated_seconds(Session *session, const DeviceFile *device, const PriceList *prices,
                           const Graph *model, const Graph *graph);
