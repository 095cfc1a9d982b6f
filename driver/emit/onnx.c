// --emit onnx: the model with the weights that --run would use.
#include "driver/running/setup.h"
#include "frontend/onnx/export/export.h"
#include "passes/transform/retype.h"
#include "passes/transform/rewrite.h"
#include "plan/plan.h"
#include "runtime/values/weights.h"
#include "support/file_log.h"

#include <string.h>

typedef struct {
  Weights *weights;
  Diags *diags;
} Supply;

static bool fill_weight(void *context, const Value *weight, void *destination) {
  const Supply *supply = context;
  return weights_fill(supply->weights, weight, weight->type.dtype, destination, supply->diags);
}

// The data goes first, so that a new model never refers to old weights.
static bool write_files(Session *session, const Exported *exported, const char *path,
                        const char *data_path) {
  const Parts *data = &exported->data;
  return (data->count == 0 ||
          (file_log_output(session->diags, data_path, "the model's external data") &&
           file_write(session->diags, data_path, data->items, data->count))) &&
         file_write(session->diags, path, exported->model.items, exported->model.count);
}

Status emit_onnx(Session *session, const Graph *graph) {
  Arena *arena = session->arena;
  Diags *diags = session->diags;
  const Options *options = &session->options;
  const char *path = options_output_file(options);
  bool to_file = path != NULL;
  if (graph->training) {
    Diagnostic *error = diag_error(
        diags, NOWHERE,
        "--emit onnx writes the forward pass alone, without --backward or training mode");
    diag_hint(error, "leave out the options of training; for a PyTorch module, call eval() and "
                     "trace it again");
    return STATUS_BAD_USAGE;
  }
  const Graph *simple =
      graph_decompose(arena, graph, onnx_writes_whole, NULL, diags, &options->limits);
  simple = simple ? graph_widen(arena, simple, diags, &options->limits) : NULL;
  if (!simple || !plan_can_address(simple, diags)) {
    return STATUS_BAD_INPUT;
  }
  Supply supply = {weights_open(arena, graph, options->weights, (uint64_t)options->seed, diags,
                                &options->limits),
                   diags};
  const char *data_path = to_file ? string_format(arena, "%s.data", path) : NULL;
  ExportRequest request = {.arena = arena,
                           .diags = diags,
                           .limits = &options->limits,
                           .fill = fill_weight,
                           .context = &supply,
                           .data_name =
                               to_file ? data_path + strlen(path_folder(arena, path)) : NULL};
  Exported exported;
  if (!supply.weights || !onnx_export(&request, simple, &exported)) {
    return STATUS_BAD_INPUT;
  }
  warn_of_random_weights(session, supply.weights, graph);
  if (to_file) {
    return write_files(session, &exported, path, data_path) ? STATUS_OK : STATUS_BAD_INPUT;
  }
  for (int i = 0; i < exported.model.count; i++) {
    text_add_bytes(&session->output, exported.model.items[i].data, exported.model.items[i].size);
  }
  return STATUS_OK;
}
