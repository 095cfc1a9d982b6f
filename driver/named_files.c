#include "driver/named_files.h"

#include "driver/depfile.h"
#include "formats/tensor_file.h"
#include "support/file_log.h"

static bool log_input(Session *session, const char *path, const char *role, const char *successor) {
  return !path || file_log_input(session->diags, (FileUse){path, role, successor});
}

static bool log_inputs(Session *session, DefineList files, const char *role,
                       const char *successor) {
  bool ok = true;
  for (int i = 0; ok && i < files.count; i++) {
    ok = log_input(session, files.items[i].value, role, successor);
  }
  return ok;
}

// One safetensors file of all the weights cannot take the place of an index, a shard or a GGUF
// file.
static bool log_weights(Session *session, const char *path) {
  if (!path) {
    return true;
  }
  CheckpointFile file = checkpoint_file(session->diags, path);
  bool is_replaceable = !file.is_index && !path_has_extension(file.path, ".gguf");
  bool ok = log_input(session, file.path, "--weights", is_replaceable ? "--save" : NULL);
  // Not every mode reads them, and reading is what logs any other file.
  StringList parts = checkpoint_parts(session->arena, file, &session->options.limits);
  for (int i = 0; ok && i < parts.count; i++) {
    ok = log_input(session, parts.items[i], "--weights", NULL);
  }
  return ok;
}

static bool log_output(Session *session, const char *path, const char *role) {
  return !path || file_log_output(session->diags, path, role);
}

bool log_named_files(Session *session) {
  const Options *options = &session->options;
  bool ok = log_weights(session, options->weights) &&
            log_inputs(session, options->inputs, "--input", "--output") &&
            log_inputs(session, options->data, "--data", NULL) &&
            log_input(session, options->labels, "--labels", NULL) &&
            log_output(session, options_output_file(options), "-o") &&
            log_output(session, depfile_path(session), "the depfile") &&
            log_output(session, options->trace, "--trace") &&
            log_output(session, options->save, "--save") &&
            log_output(session, options->timing_json, "--timing-json");
  for (int i = 0; ok && i < options->outputs.count; i++) {
    ok = log_output(session, options->outputs.items[i], "--output");
  }
  return ok;
}
