// The forward pass fills the top of the report, and each later phase a map of the same form.
#include "report/sections/cost.h"

#include "passes/analysis/memory.h"
#include "report/sections/ledger.h"
#include "report/sizes.h"

static void add_setting(Tree *parent, const char *key, const Setting *setting) {
  switch (setting->kind) {
  case SETTING_NONE:
    tree_add_null(parent, key);
    break;
  case SETTING_BOOL:
    tree_add_bool(parent, key, setting->size.value != 0);
    break;
  case SETTING_SIZE:
    tree_add_size(parent, key, setting->size);
    break;
  case SETTING_REAL:
    tree_add_real(parent, key, setting->real);
    break;
  case SETTING_STRING:
    tree_add_string(parent, key, setting->string);
    break;
  case SETTING_LIST: {
    Tree *list = tree_add_list(parent, key);
    for (int i = 0; i < setting->item_count; i++) {
      add_setting(list, NULL, &setting->items[i]);
    }
  }
  }
}

void report_add_tensor(Tree *list, const Storage *storage, const char *name, const Value *value) {
  Tree *tensor = tree_add_map(list, NULL);
  tree_add_string(tensor, "name", name);
  tree_add_string(tensor, "dtype", dtype_name(storage_dtype(storage, value)));
  tree_add_shape(tensor, "shape", value->type.shape);
}

void report_add_model(Tree *report, const Storage *model) {
  const Graph *graph = model->graph;
  tree_add_integer(report, "schema", REPORT_SCHEMA);
  tree_add_string(report, "net", graph->name);
  Tree *settings = tree_add_map(report, "settings");
  for (int i = 0; i < graph->settings.count; i++) {
    add_setting(settings, graph->settings.items[i].name, &graph->settings.items[i]);
  }
  Tree *inputs = tree_add_list(report, "inputs");
  for (int i = 0; i < graph->inputs.count; i++) {
    report_add_tensor(inputs, model, graph->inputs.items[i]->node->name, graph->inputs.items[i]);
  }
  Tree *outputs = tree_add_list(report, "outputs");
  for (int i = 0; i < graph->outputs.count; i++) {
    report_add_tensor(outputs, model, graph->outputs.items[i].name, graph->outputs.items[i].value);
  }
}

static bool too_large(Diags *diags, Span span, const char *what) {
  return diag_fail(diags, span,
                   "%s is too large: a count must fit in 128 bits, and a formula within the limit "
                   "'%s'",
                   what, limit_defs[LIMIT_TERMS].name);
}

bool ledger_check(const Ledger *ledger, Diags *diags) {
  if (!figures_overflowed(&ledger->total)) {
    return true;
  }
  for (int i = 0; i < ledger->row_count; i++) {
    const CostRow *row = &ledger->rows[i];
    if (figures_overflowed(&row->figures)) {
      return too_large(diags, row->node->span,
                       string_format(diags->arena, "the cost of '%s'", row->node->name));
    }
  }
  return too_large(diags, NOWHERE, "the model's total cost");
}

typedef struct {
  const CostRequest *request;
  Tree *report;
  Calc calc;
  Calc row_calc; // Keeps the working under `--explain`.
  Storage model;
  Figures step; // The sum of the phases so far.
} Costing;

static void add_peak(Costing *costing, const MemoryProfile *memory) {
  Tree *peak = tree_add_map(costing->report, "peak");
  if (memory->peak_node) {
    tree_add_string(peak, "op", memory->peak_node->name);
  }
  Tree *tensors = tree_add_list(peak, "tensors");
  for (int i = 0; i < memory->peak_tensors.count; i++) {
    const Value *value = memory->peak_tensors.items[i];
    const char *name = value->node->name;
    if (value->index > 0) {
      name = string_format(costing->report->arena, "%s[%d]", name, value->index);
    }
    report_add_tensor(tensors, &costing->model, name, value);
    tree_add_size(tensors->last, "bytes", storage_bytes(&costing->calc, &costing->model, value));
  }
}

static bool add_forward(Costing *costing) {
  const CostRequest *request = costing->request;
  const Tally *tallies =
      request->convention
          ? convention_forward(request->convention, &costing->row_calc, request->model)
          : NULL;
  Ledger ledger = cost_forward(&costing->row_calc, &costing->model, tallies);
  if (!ledger_check(&ledger, request->diags)) {
    return false;
  }
  MemoryProfile memory = memory_profile(&costing->calc, &costing->model);
  if (size_overflowed(memory.peak)) {
    return too_large(request->diags, NOWHERE, "the model's peak memory");
  }
  LedgerView view = {request->convention, request->explain, memory.live};
  report_add_ledger(costing->report, &costing->calc, &ledger, &view);
  Tree *total = tree_get(costing->report, "total");
  tree_add_size(total, "peak_memory", memory.peak);
  tree_add_size(total, "active_params", ledger.active_params);
  tree_add_size(total, "trainable_params", ledger.trainable_params);
  tree_add_size(total, "state_bytes_per_token", ledger.state_bytes_per_token);
  add_peak(costing, &memory);
  costing->step = ledger.total;
  return true;
}

static const struct {
  Phase phase;
  const char *key;
  // Null where conventions have nothing to say.
  const Tally *(*tally)(const Convention *, Calc *, const Graph *, const Backward *);
} later_phases[] = {
    {PHASE_LOSS, "loss", NULL},
    {PHASE_LOSS_BACKWARD, "loss_backward", NULL},
    {PHASE_BACKWARD, "backward", convention_backward},
    {PHASE_UPDATE, "update", convention_update},
};

static bool add_later_phases(Costing *costing, const Storage *step) {
  const CostRequest *request = costing->request;
  for (int i = 0; i < COUNT_OF(later_phases); i++) {
    LedgerView view = {.convention = later_phases[i].tally ? request->convention : NULL,
                       .explain = request->explain};
    const Tally *tallies = view.convention
                               ? later_phases[i].tally(view.convention, &costing->row_calc,
                                                       request->model, request->backward)
                               : NULL;
    Ledger ledger = cost_phase(&costing->row_calc, request->model, request->backward, step,
                               later_phases[i].phase, tallies);
    if (!ledger_check(&ledger, request->diags)) {
      return false;
    }
    if (ledger.row_count > 0 || ledger.phase == PHASE_BACKWARD) {
      Tree *phase = tree_add_map(costing->report, later_phases[i].key);
      report_add_ledger(phase, &costing->calc, &ledger, &view);
    }
    figures_add(&costing->calc, &costing->step, &ledger.total);
  }
  if (figures_overflowed(&costing->step)) {
    return too_large(request->diags, NOWHERE, "the cost of a training step");
  }
  Tree *sum = tree_add_map(costing->report, "step");
  tree_add_size(sum, "macs", costing->step.of[FIGURE_MACS]);
  tree_add_size(sum, "flops", costing->step.of[FIGURE_FLOPS]);
  if (request->convention) {
    tree_add_size(sum, "count", costing->step.of[FIGURE_TALLY]);
  }
  return true;
}

static bool add_training_memory(Costing *costing, const Storage *step) {
  Calc *calc = &costing->calc;
  TrainingMemory parts =
      memory_of_training(calc, &costing->model, costing->request->backward, step);
  Size weights = costing->step.of[FIGURE_WEIGHT_BYTES];
  Size total = size_add(calc, size_add(calc, weights, parts.gradients),
                        size_add(calc, parts.optimizer, parts.saved_activations));
  if (size_overflowed(total)) {
    return too_large(costing->request->diags, NOWHERE, "the memory for training");
  }
  Tree *memory = tree_add_map(costing->report, "memory");
  tree_add_size(memory, "weights", weights);
  tree_add_size(memory, "gradients", parts.gradients);
  tree_add_size(memory, "optimizer", parts.optimizer);
  tree_add_size(memory, "saved_activations", parts.saved_activations);
  tree_add_size(memory, "total", total);
  return true;
}

static bool add_analyses(Tree *report, const CostRequest *request, Arena *arena) {
  Costing costing = {
      .request = request,
      .report = report,
      .calc = {.arena = arena, .term_limit = request->limits->value[LIMIT_TERMS]},
      .model = storage_of(arena, request->model, &request->precision),
  };
  costing.row_calc = costing.calc;
  costing.row_calc.show_working = request->explain;

  report_add_model(report, &costing.model);
  if (request->convention || request->all_conventions) {
    tree_add_string(report, "convention", request->convention ? request->convention->name : "all");
  }
  if (!add_forward(&costing)) {
    return false;
  }
  if (request->backward) {
    Storage step = storage_of(arena, request->backward->graph, &request->precision);
    if (!add_later_phases(&costing, &step) || !add_training_memory(&costing, &step)) {
      return false;
    }
  }
  return !request->all_conventions ||
         report_add_conventions(report, request, &costing.model, &costing.calc);
}

bool report_add_cost(Tree *report, const CostRequest *request) {
  Arena *scratch = arena_child(report->arena);
  bool ok = add_analyses(report, request, scratch);
  arena_free(scratch);
  return ok;
}
