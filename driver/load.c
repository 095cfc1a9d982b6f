// Finds out what kind of model a name stands for, and hands it to its front end.
#include "driver/session.h"

#include "formats/tensor_file.h"

#include <sys/stat.h>

static bool given_input_values(void *context, const char *name, Tensor *tensor) {
  Session *session = context;
  const DefineList *inputs = &session->options.inputs;
  for (int i = inputs->count - 1; i >= 0; i--) {
    if (string_equal(inputs->items[i].name, name)) {
      return npy_read(session->arena, inputs->items[i].value, tensor, session->diags,
                      &session->options.limits);
    }
  }
  return false;
}

ModelRequest session_request(Session *session) {
  const Options *options = &session->options;
  return (ModelRequest){.arena = session->arena,
                        .diags = session->diags,
                        .limits = &options->limits,
                        .defines = options->defines,
                        .symbols = options->symbolic,
                        .training = session->training,
                        .import_folders = options->import_folders,
                        .net = options->net,
                        .files_read = &session->files_read,
                        .input_shapes = options->shapes,
                        .allow_unknown = options->allow_unknown,
                        .data_folder = options->data_dir,
                        .input_values = given_input_values,
                        .input_context = session};
}

const Source *session_read(Session *session, const char *path) {
  bool piped = string_equal(path, "-");
  if (piped && session->standard_input) {
    return session->standard_input;
  }
  const Source *source = file_read_text(session->arena, session->diags, &session->options.limits,
                                        path, ENCODING_GUESSED);
  if (piped) {
    session->standard_input = source;
  } else {
    list_push(session->arena, &session->files_read, path);
  }
  return source;
}

static Graph *load_from_zoo(const ModelRequest *request, const char *name) {
  StringList names = zoo_names(request->arena);
  for (int i = 0; i < names.count; i++) {
    if (string_equal(names.items[i], name)) {
      return zoo_load(request, name);
    }
  }
  Diagnostic *error =
      diag_error(request->diags, NOWHERE, "'%s' is neither a file nor a model of the zoo", name);
  const char *nearest = string_nearest(name, names.items, names.count);
  if (nearest) {
    diag_hint(error, "did you mean %s?", nearest);
  } else {
    diag_hint(error, "netc --list shows the zoo");
  }
  return NULL;
}

bool is_named_for_tensors(const char *path) {
  return path_has_extension(path, ".safetensors") || path_has_extension(path, ".npz") ||
         path_has_extension(path, ".npy");
}

// An ONNX file opens with its version: field 1, a varint. No text starts with that byte.
static bool starts_like_onnx(Bytes bytes) {
  return bytes_start_with(bytes, "\x08");
}

static Graph *load_file(Session *session, const ModelRequest *request, const char *path,
                        bool is_regular) {
  bool named_onnx = path_has_extension(path, ".onnx");
  if (named_onnx || (is_regular && !path_has_extension(path, ".net"))) {
    Bytes bytes;
    if (!file_map(session->arena, session->diags, path, &bytes) ||
        file_report_foreign(session->diags, path, bytes)) {
      return NULL;
    }
    if (is_named_for_tensors(path)) {
      diag_hint(diag_error(session->diags, span_of_file(session->arena, path),
                           "this holds tensors, not a model"),
                "name a .net or .onnx model, and give this file to --weights or --input");
      return NULL;
    }
    if (named_onnx || starts_like_onnx(bytes)) {
      list_push(session->arena, &session->files_read, path);
      return onnx_load(request, path, bytes);
    }
  }
  const Source *source = session_read(session, path);
  if (!source) {
    return NULL;
  }
  return path_has_extension(path, ".json") ? hugging_face_load(request, source)
                                           : net_load(request, source);
}

static Graph *load_any(Session *session, const ModelRequest *request, const char *model) {
  struct stat status;
  if (string_equal(model, "-")) {
    return load_file(session, request, model, false);
  }
  if (stat(model, &status) == 0 && !S_ISDIR(status.st_mode)) {
    return load_file(session, request, model, S_ISREG(status.st_mode));
  }
  bool looks_like_path =
      *path_folder(session->arena, model) || !string_equal(path_stem(session->arena, model), model);
  return looks_like_path ? load_file(session, request, model, false)
                         : load_from_zoo(request, model);
}

Graph *session_load(Session *session, const char *model, DefineList extra) {
  ModelRequest request = session_request(session);
  request.defines.capacity = request.defines.count; // So that pushing makes a copy.
  for (int i = 0; i < extra.count; i++) {
    list_push(session->arena, &request.defines, extra.items[i]);
  }
  return load_any(session, &request, model);
}

Graph *session_model(Session *session) {
  return session_load(session, session->options.models.items[0], (DefineList){0});
}
