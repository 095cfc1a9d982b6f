// A whole plan as one function in an object file. The fixed buffers are its constant data, and the
// steps are rows of a table that one loop walks, so that a long plan costs no compile time.
#include "codegen/compile/unit.h"

#include "plan/loops.h"

// An argument lies at an offset from the workspace or, if `data` is not null, from there. To
// that comes (start + trip · stride) mod ring.
enum { ARGUMENT_DATA, ARGUMENT_OFFSET, ARGUMENT_START, ARGUMENT_STRIDE, ARGUMENT_RING };
enum { STEP_FUNCTION, STEP_TASKS, STEP_FIRST_ARGUMENT, STEP_END_ARGUMENT };
// The steps of a loop, or those between two loops, which make one trip.
enum { STRETCH_FIRST, STRETCH_END, STRETCH_TRIPS };

static LLVMTypeRef pointer_type(Emitter *e) {
  return LLVMPointerTypeInContext(e->context, 0);
}

static Val add_constant(Emitter *e, const char *name, Val value) {
  Val global = LLVMAddGlobal(e->module, LLVMTypeOf(value), name);
  LLVMSetInitializer(global, value);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, BUFFER_ALIGNMENT);
  return global;
}

static Val record(Emitter *e, Val *fields, int count) {
  return LLVMConstStructInContext(e->context, fields, (unsigned)count, false);
}

static Val add_data(Emitter *e, Bytes bytes) {
  Val parts[] = {
      LLVMConstStringInContext(e->context, (const char *)bytes.data, (unsigned)bytes.size, true),
      LLVMConstNull(LLVMArrayType(emit_type(e, DTYPE_U8, 1), BUFFER_SLACK))};
  return add_constant(e, "weights", record(e, parts, COUNT_OF(parts)));
}

typedef struct {
  Val stretches, steps, arguments;
  int stretch_count, most_arguments;
} Tables;

static Val add_table(Emitter *e, const char *name, Val *rows, int count) {
  return add_constant(e, name, LLVMConstArray(LLVMTypeOf(rows[0]), rows, (unsigned)count));
}

static Val argument_row(Emitter *e, const Step *step, const Argument *argument, Val data,
                        int64_t offset) {
  const Buffer *window = argument->window;
  int64_t stride = window ? window->stride_bytes : 0;
  int64_t first = window ? loop_position(step->loop, 0) : 0;
  Val row[] = {[ARGUMENT_DATA] = data,
               [ARGUMENT_OFFSET] = index_const(e, offset),
               [ARGUMENT_START] = index_const(e, argument->byte_offset + first * stride),
               [ARGUMENT_STRIDE] = index_const(e, window && step->loop->reverse ? -stride : stride),
               [ARGUMENT_RING] =
                   index_const(e, window && window->wraps ? window->whole->bytes : INT64_MAX)};
  return record(e, row, COUNT_OF(row));
}

static void add_stretches(Emitter *e, const StepList *steps, Tables *tables) {
  LIST(Val) rows = {0};
  for (int first = 0, end = 0; first < steps->count; first = end) {
    end = steps_end_of_stretch(steps, first);
    Val row[] = {[STRETCH_FIRST] = index_const(e, first),
                 [STRETCH_END] = index_const(e, end),
                 [STRETCH_TRIPS] = index_const(e, step_trips(&steps->items[first]))};
    list_push(e->arena, &rows, record(e, row, COUNT_OF(row)));
  }
  tables->stretches = add_table(e, "stretches", rows.items, rows.count);
  tables->stretch_count = rows.count;
}

static Tables add_tables(Emitter *e, const Standalone *program, const Val *functions) {
  const Plan *plan = program->plan;
  Val *data = NEW_ARRAY(e->arena, Val, plan->buffers.count);
  for (int i = 0; i < plan->buffers.count; i++) {
    Bytes bytes = program->contents[i];
    data[i] = bytes.data ? add_data(e, bytes) : LLVMConstNull(pointer_type(e));
  }
  LIST(Val) steps = {0}, arguments = {0};
  Tables tables = {0};
  for (int s = 0; s < plan->steps.count; s++) {
    const Step *step = &plan->steps.items[s];
    Val row[] = {[STEP_FUNCTION] = functions[step->kernel->id],
                 [STEP_TASKS] = index_const(e, step->kernel->task_count),
                 [STEP_FIRST_ARGUMENT] = index_const(e, arguments.count),
                 [STEP_END_ARGUMENT] = index_const(e, arguments.count + step->argument_count)};
    list_push(e->arena, &steps, record(e, row, COUNT_OF(row)));
    for (int a = 0; a < step->argument_count; a++) {
      const Argument *argument = &step->arguments[a];
      int id = argument->buffer->id;
      list_push(e->arena, &arguments,
                argument_row(e, step, argument, data[id], program->workspace_offsets[id]));
    }
    if (step->argument_count > tables.most_arguments) {
      tables.most_arguments = step->argument_count;
    }
  }
  tables.steps = add_table(e, "steps", steps.items, steps.count);
  tables.arguments = add_table(e, "arguments", arguments.items, arguments.count);
  add_stretches(e, &plan->steps, &tables);
  return tables;
}

static Val load_field(Emitter *e, Val table, Val row, unsigned field) {
  LLVMTypeRef type = LLVMGetElementType(LLVMGlobalGetValueType(table));
  Val path[] = {row, emit_integer(e, DTYPE_I32, 1, field)};
  Val address = LLVMBuildGEP2(e->builder, type, table, path, COUNT_OF(path), "");
  return LLVMBuildLoad2(e->builder, LLVMStructGetTypeAtIndex(type, field), address, "");
}

static Val argument_address(Emitter *e, Val table, Val row, Val workspace, Val trip) {
  Val data = load_field(e, table, row, ARGUMENT_DATA);
  Val base = emit_select(e, LLVMBuildIsNull(e->builder, data, ""), workspace, data);
  Val moved = LLVMBuildMul(e->builder, trip, load_field(e, table, row, ARGUMENT_STRIDE), "");
  moved = LLVMBuildSRem(e->builder, index_add(e, load_field(e, table, row, ARGUMENT_START), moved),
                        load_field(e, table, row, ARGUMENT_RING), "");
  return emit_address(e, DTYPE_U8, base,
                      index_add(e, load_field(e, table, row, ARGUMENT_OFFSET), moved));
}

static void emit_steps(Emitter *e, const Standalone *program, const Val *functions, Val workspace) {
  const Plan *plan = program->plan;
  Tables tables = add_tables(e, program, functions);
  Val pointers = emit_local_array(e, DTYPE_U64, tables.most_arguments);
  Loop stretch = loop_count(e, "stretch", tables.stretch_count, NULL, 0);
  Loop trip = loop_begin(e, "trip", index_const(e, 0),
                         load_field(e, tables.stretches, stretch.index, STRETCH_TRIPS), 1, NULL, 0);
  Loop step = loop_begin(e, "step", load_field(e, tables.stretches, stretch.index, STRETCH_FIRST),
                         load_field(e, tables.stretches, stretch.index, STRETCH_END), 1, NULL, 0);
  Val first = load_field(e, tables.steps, step.index, STEP_FIRST_ARGUMENT);
  Val end = load_field(e, tables.steps, step.index, STEP_END_ARGUMENT);

  Loop argument = loop_begin(e, "argument", first, end, 1, NULL, 0);
  emit_store(e, argument_address(e, tables.arguments, argument.index, workspace, trip.index),
             emit_address(e, DTYPE_U64, pointers, index_sub(e, argument.index, first)));
  loop_end(e, &argument);

  Val call[] = {pointers, index_const(e, 0), load_field(e, tables.steps, step.index, STEP_TASKS),
                e->frame};
  LLVMTypeRef kernel_type = LLVMGlobalGetValueType(functions[plan->steps.items[0].kernel->id]);
  LLVMBuildCall2(e->builder, kernel_type, load_field(e, tables.steps, step.index, STEP_FUNCTION),
                 call, COUNT_OF(call), "");
  loop_end(e, &step);
  loop_end(e, &trip);
  loop_end(e, &stretch);
}

static Val place_in(Emitter *e, const Standalone *program, Val workspace, const Placed *tensor) {
  int64_t offset = program->workspace_offsets[tensor->buffer->id];
  return emit_address(e, DTYPE_U8, workspace, index_const(e, offset));
}

static void emit_copy(Emitter *e, Val to, Val from, const Placed *tensor) {
  int64_t bytes = placed_elements(tensor) * (int64_t)dtype_bytes(tensor->dtype);
  LLVMBuildMemCpy(e->builder, to, 1, from, 1, index_const(e, bytes));
}

// Inputs and outputs pass through the workspace, where they are aligned and have their slack.
static void emit_entry(Emitter *e, const Standalone *program, const Val *functions) {
  const Plan *plan = program->plan;
  int count = plan->inputs.count + plan->outputs.count + 1;
  LLVMTypeRef *types = NEW_ARRAY(e->arena, LLVMTypeRef, count);
  for (int i = 0; i < count; i++) {
    types[i] = pointer_type(e);
  }
  function_begin(e, program->name,
                 LLVMFunctionType(emit_type(e, DTYPE_I32, 1), types, (unsigned)count, false));
  Val unaligned = LLVMGetLastParam(e->function);
  Val address = LLVMBuildPtrToInt(e->builder, unaligned, emit_type(e, DTYPE_I64, 1), "");
  Val gap = index_rem(e, LLVMBuildNeg(e->builder, address, ""), BUFFER_ALIGNMENT);
  Val workspace = emit_address(e, DTYPE_U8, unaligned, gap);

  e->frame = emit_local_array(e, DTYPE_U8, sizeof(KernelFrame));
  Val faulted = emit_frame_address(e, offsetof(KernelFrame, faulted));
  emit_store(e, index_const(e, 0), faulted);
  emit_store(e, emit_address(e, DTYPE_U8, workspace, index_const(e, program->scratch_offset)),
             emit_frame_address(e, offsetof(KernelFrame, scratch)));
  for (int i = 0; i < plan->inputs.count; i++) {
    const Placed *input = &plan->inputs.items[i];
    emit_copy(e, place_in(e, program, workspace, input), LLVMGetParam(e->function, i), input);
  }
  if (plan->steps.count > 0) {
    emit_steps(e, program, functions, workspace);
  }
  for (int i = 0; i < plan->outputs.count; i++) {
    const Placed *output = &plan->outputs.items[i];
    Val from = place_in(e, program, workspace, output);
    emit_copy(e, LLVMGetParam(e->function, plan->inputs.count + i), from, output);
  }
  LLVMBuildRet(e->builder,
               emit_convert(e, emit_load(e, DTYPE_I64, 1, faulted), DTYPE_I64, DTYPE_I32));
}

bool standalone_object(Arena *arena, const Standalone *program, Bytes *object, Diags *diags) {
  const Plan *plan = program->plan;
  CodeRequest request = code_request(plan);
  Unit *unit = unit_new(arena, &request, false, diags);
  if (!unit) {
    return false;
  }
  Val *functions = NEW_ARRAY(arena, Val, plan->kernels.count);
  for (int s = 0; s < plan->steps.count; s++) {
    int id = plan->steps.items[s].kernel->id;
    if (!functions[id]) {
      functions[id] = unit_add_kernel(unit, &request, id);
      LLVMSetLinkage(functions[id], LLVMInternalLinkage);
    }
  }
  emit_entry(&unit->emitter, program, functions);
  return unit_optimize(unit) && unit_output(unit, LLVMObjectFile, object);
}
