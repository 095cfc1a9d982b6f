// `--device`: puts each row of a cost report on the device's roofline, and gives it a time. For a
// data sheet that is the roofline's; for a calibrated device it comes from the priced plan.
#include "predict/calibrated.h"

#include "driver/running/program.h"
#include "ir/sources.h"
#include "support/units.h"

#include <math.h>

typedef struct {
  Session *session;
  const Graph *model;
  double peak, bandwidth;
  const double *node_seconds; // Null for a data sheet.
  double seconds, operations;
} Predictor;

// So that a report does not hang on the last bits of a sum.
static double rounded(double value) {
  double scale = value > 0 ? pow(10, 5 - floor(log10(value))) : 1;
  return round(value * scale) / scale;
}

// The type of the op with the most MACs, unless --dtype names one.
static DType working_dtype(Session *session, const Graph *model) {
  DType dtype = DTYPE_F32;
  if (session->options.dtype && dtype_parse(session->options.dtype, &dtype)) {
    return dtype;
  }
  Calc calc = {.arena = session->arena};
  Wide most = 0;
  for (int i = 0; i < model->nodes.count; i++) {
    const Node *node = model->nodes.items[i];
    Wide macs =
        node->op->cost && node->input_count > 0 ? node->op->cost(&calc, node).macs.value : 0;
    if (macs > most) {
      most = macs;
      dtype = node->inputs[0]->type.dtype;
    }
  }
  return dtype == DTYPE_U8 ? DTYPE_I8 : dtype;
}

static Status fail_without_rate(Session *session, const Device *device, DType dtype) {
  StringList names = {0};
  for (int i = 0; i < DTYPE_COUNT; i++) {
    if (device->peak[i] > 0) {
      list_push(session->arena, &names, dtype_name((DType)i));
    }
  }
  diag_hint(diag_error(session->diags, NOWHERE, "%s has no peak rate for %s", device->name,
                       dtype_name(dtype)),
            "with --dtype, choose one of %s",
            string_join(session->arena, names.items, names.count, ", "));
  return STATUS_BAD_INPUT;
}

// A negative `planned_seconds` asks for the roofline's.
static void predict_row(Predictor *p, Tree *row, double planned_seconds) {
  // Integer products have MACs but no FLOPs.
  double operations = fmax(tree_get_number(row, "flops"), 2 * tree_get_number(row, "macs"));
  double bytes = tree_get_number(row, "bytes_read") + tree_get_number(row, "bytes_written");
  double computing = operations / p->peak;
  double moving = bytes / p->bandwidth;
  double seconds = planned_seconds < 0 ? fmax(computing, moving) : planned_seconds;
  tree_add_real(row, "intensity", rounded(bytes > 0 ? operations / bytes : 0));
  tree_add_string(row, "bound", computing > moving ? "compute" : "memory");
  tree_add_real(row, "predicted_ms", rounded(1e3 * seconds));
  p->seconds += planned_seconds < 0 ? seconds : 0;
  p->operations += operations;
}

typedef struct {
  double seconds;
  int rows;
} Share;

// Rows of the later phases are known only by name, so those of a shared layer split its time
// evenly.
static Map shares_by_name(const Predictor *p, Phase phase, const Tree *rows) {
  Arena *arena = p->session->arena;
  Map shares = {0};
  for (const Tree *row = tree_first(rows); row; row = row->next) {
    Share *share = map_get(&shares, tree_get_string(row, "name"));
    share = share ? share : NEW(arena, Share);
    share->rows++;
    map_put(arena, &shares, tree_get_string(row, "name"), share);
  }
  for (int n = 0; n < p->model->nodes.count; n++) {
    Share *share = map_get(&shares, p->model->nodes.items[n]->name);
    if (share) {
      share->seconds += p->node_seconds[phase * p->model->nodes.count + n];
    }
  }
  return shares;
}

static void predict_phase(Predictor *p, Phase phase, const Tree *rows) {
  bool by_name = p->node_seconds && phase != PHASE_FORWARD;
  Map shares = by_name ? shares_by_name(p, phase, rows) : (Map){0};
  int n = 0;
  for (Tree *row = tree_first(rows); row; row = row->next) {
    double seconds = -1;
    if (by_name) {
      const Share *share = map_get(&shares, tree_get_string(row, "name"));
      seconds = share->seconds / share->rows;
    } else if (p->node_seconds) {
      while (node_is_source(p->model->nodes.items[n])) {
        n++;
      }
      seconds = p->node_seconds[n++];
    }
    predict_row(p, row, seconds);
  }
}

static void add_fit(Session *session, const Device *device, const Tree *report, Tree *prediction) {
  const Tree *total = tree_get(report, "total");
  Wide needed = tree_get_integer(tree_get(report, "memory"), "total");
  if (needed == 0) {
    needed = wide_add(
        wide_add(tree_get_integer(total, "weight_bytes"), tree_get_integer(total, "state_bytes")),
        tree_get_integer(total, "peak_memory"));
  }
  Wide available = (Wide)fmin(device->memory, 0x1p120);
  bool fits = needed != WIDE_OVERFLOW && needed <= available;
  tree_add_integer(prediction, "memory_needed", needed == WIDE_OVERFLOW ? WIDE_MAX : needed);
  tree_add_integer(prediction, "memory", available);
  tree_add_bool(prediction, "fits", fits);
  if (!fits) {
    diag_note(session->diags, NOWHERE, "the model does not fit: it needs %s, and %s has %s",
              bytes_text(session->arena, needed), device->name,
              bytes_text(session->arena, available));
  }
}

// A language model takes [batch, sequence] ids.
static void add_token_rate(const Graph *model, double seconds, Tree *prediction) {
  const Value *input = model->inputs.count > 0 ? model->inputs.items[0] : NULL;
  if (input && input->type.shape.rank == 2 && seconds > 0 &&
      (input->type.dtype == DTYPE_I64 || input->type.dtype == DTYPE_I32)) {
    tree_add_real(prediction, "tokens_per_second",
                  rounded((double)shape_element_count(input->type.shape) / seconds));
  }
}

// Sets the rates, and for a calibrated device the planned times.
static bool prepare(Predictor *p, const Device *device, const Graph *graph, Tree *prediction) {
  if (device->price_lists.count == 0) {
    return true;
  }
  PriceList prices = calibrated_prices(p->session, device);
  p->peak = prices.peak;
  p->bandwidth = prices.bandwidth;
  p->node_seconds = calibrated_seconds(p->session, device, &prices, p->model, graph);
  for (int i = 0; p->node_seconds && i < PHASE_COUNT * p->model->nodes.count; i++) {
    p->seconds += p->node_seconds[i];
  }
  tree_add_integer(prediction, "threads", prices.threads);
  return p->node_seconds != NULL;
}

Status prediction_report(Session *session, const Graph *model, const Backward *backward,
                         Tree *report) {
  const Options *options = &session->options;
  if (options->symbolic.count > 0) {
    diag_error(session->diags, NOWHERE, "--device needs numbers, not --symbolic: try --sweep");
    return STATUS_BAD_USAGE;
  }
  const Device *device = device_load(session->arena, options->device, &session->files_read,
                                     session->diags, &options->limits);
  if (!device) {
    return STATUS_BAD_INPUT;
  }
  bool calibrated = device->price_lists.count > 0;
  if (calibrated && (options->dtype || options->weight_dtypes.count > 0)) {
    diag_error(session->diags, NOWHERE,
               "a calibration predicts netc's own f32 code, so it cannot follow --dtype or "
               "--weight-dtype");
    return STATUS_BAD_USAGE;
  }
  DType dtype = calibrated ? DTYPE_F32 : working_dtype(session, model);
  if (device->peak[dtype] == 0) {
    return fail_without_rate(session, device, dtype);
  }

  Tree *prediction = tree_add_map(report, "prediction");
  tree_add_string(prediction, "device", device->name);
  tree_add_string(prediction, "title", device->title);
  tree_add_string(prediction, "kind", calibrated ? "calibrated" : "lower_bound");
  tree_add_string(prediction, "dtype", dtype_name(dtype));
  Predictor p = {.session = session,
                 .model = model,
                 .peak = device->peak[dtype],
                 .bandwidth = device->bandwidth};
  if (!prepare(&p, device, backward ? backward->graph : model, prediction)) {
    return STATUS_BAD_INPUT;
  }
  for (int phase = 0; phase < PHASE_COUNT; phase++) {
    const Tree *part = phase == PHASE_FORWARD ? report : tree_get(report, phase_name((Phase)phase));
    predict_phase(&p, (Phase)phase, tree_get(part, "ops"));
  }
  tree_add_real(prediction, "ms", rounded(1e3 * p.seconds));
  tree_add_real(prediction, "compute_ms", rounded(1e3 * p.operations / p.peak));
  tree_add_real(prediction, "peak_gflops", rounded(p.peak / 1e9));
  tree_add_real(prediction, "bandwidth_gbs", rounded(p.bandwidth / 1e9));
  add_token_rate(model, p.seconds, prediction);
  add_fit(session, device, report, prediction);
  return STATUS_OK;
}
