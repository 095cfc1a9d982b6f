// Seeds: stdlib/devices/*.yaml tests/fuzz/calibrated.yaml
#include "predict/device_file.h"
#include "report/formats/format.h"
#include "support/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Arena *arena = arena_new();
  Diags diags = {.arena = arena};
  const DeviceFile *device = device_parse(
      arena, source_decode(arena, &diags, "input", (Bytes){data, size}, ENCODING_GUESSED), &diags);
  if ((device != NULL) != (diags.error_count == 0)) {
    __builtin_trap();
  }
  Text text = text_new(arena);
  if (device) {
    Tree *file = tree_new(arena);
    device_describe(device, file);
    report_write(file, &(Style){.format = FORMAT_YAML}, &text);
  }
  diags_render(&diags, false, &text);
  arena_free(arena);
  return 0;
}
