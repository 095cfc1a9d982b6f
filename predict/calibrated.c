#include "predict/calibrated.h"

#include "plan/target.h"

#include <math.h>

// Cores bring their own arithmetic and caches, but share the memory.
static PriceList scaled_prices(Arena *arena, PriceList list, int threads) {
  double factor = (double)list.threads / threads;
  list.kernels.items = COPY_ARRAY(arena, KernelPrices, list.kernels.items, list.kernels.count);
  for (int k = 0; k < list.kernels.count; k++) {
    double *prices = list.kernels.items[k].prices.of;
    prices[RESOURCE_FLOP] *= factor;
    prices[RESOURCE_ELEMENTWISE] *= factor;
    prices[RESOURCE_NEAR_BYTE] *= factor;
  }
  list.peak /= factor;
  list.threads = threads;
  return list;
}

PriceList calibrated_prices(Session *session, const DeviceFile *device) {
  double wanted = session->options.threads > 0 ? (double)session->options.threads : INT32_MAX;
  const PriceList *nearest = &device->price_lists.items[0];
  for (int i = 1; i < device->price_lists.count; i++) {
    const PriceList *list = &device->price_lists.items[i];
    if (fabs(log(list->threads / wanted)) < fabs(log(nearest->threads / wanted))) {
      nearest = list;
    }
  }
  int threads = (int)session->options.threads;
  if (threads == 0 || threads == nearest->threads) {
    return *nearest;
  }
  diag_note(session->diags, NOWHERE,
            "%s was not measured on %d threads, so its times on %d are scaled", device->name,
            threads, nearest->threads);
  return scaled_prices(session->arena, *nearest, threads);
}

double *calibrated_seconds(Session *session, const DeviceFile *device, const PriceList *prices,
                           const Graph *model, const Graph *graph) {
  Cpu cpu = device->cpu;
  cpu.threads = prices->threads;
  Arena *scratch = arena_child(session->arena);
  const Plan *plan =
      plan_graph(scratch, graph, &target_cpu, &cpu, session->diags, &session->options.limits);
  if (!plan) {
    return NULL;
  }
  double *seconds =
      NEW_ARRAY(session->arena, double, (size_t)PHASE_COUNT *(size_t)model->nodes.count);
  const Resources *amounts = plan_resources(scratch, plan);
  for (int s = 0; s < plan->steps.count; s++) {
    const Step *step = &plan->steps.items[s];
    const Node *row = step->group->nodes.items[0]->origin;
    seconds[step->group->phase * model->nodes.count + row->id] +=
        price_step(prices, step->kernel->name, &amounts[s]);
  }
  arena_free(scratch);
  return seconds;
}
