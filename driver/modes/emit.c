// --emit: the model in another form.
#include "driver/session.h"

static Status emit_ir(Session *session, const Graph *graph) {
  graph_print(graph, &session->output);
  return STATUS_OK;
}

Status mode_emit(Session *session) {
  static Status (*const emitters[])(Session *, const Graph *) = {
      [EMIT_IR] = emit_ir,     [EMIT_PLAN] = emit_plan, [EMIT_LLVM] = emit_llvm,
      [EMIT_ASM] = emit_asm,   [EMIT_PTX] = emit_asm,   [EMIT_DOT] = emit_dot,
      [EMIT_ONNX] = emit_onnx, [EMIT_OBJ] = emit_obj};
  const Graph *model = session_model(session);
  const Backward *backward;
  const Graph *graph = model ? session_graph_to_run(session, model, &backward) : NULL;
  if (!graph) {
    return STATUS_BAD_INPUT;
  }
  return emitters[choice_value(emit_choices, session->options.emit)](session, graph);
}
