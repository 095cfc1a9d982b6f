// Seeds: tests/fuzz/saved_report.*
#include "report/checks/diff.h"
#include "tests/fuzz/reports.h"

static void compare(Arena *arena, const Tree *old, const Tree *new, Diags *diags) {
  static const char *const keys[] = {"macs",           "count", "a.macs",       "d.params",
                                     "backward.flops", "z.y",   "weight_bytes", "flops"};
  Tree *report = tree_new(arena);
  Tree *diff = tree_add_map(report, "diff");
  diff_reports(diff, old, new, diags);
  for (int i = 0; i < COUNT_OF(keys); i++) {
    diff_check_growth(diff, old, new, keys[i], "2.5%", diags);
  }
  write_every_format(arena, report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Arena *arena = arena_new();
  Diags diags = {.arena = arena};
  const Source *source =
      source_decode(arena, &diags, "input", (Bytes){data, size}, ENCODING_GUESSED);
  const Tree *saved = document_read(arena, &diags, source);
  bool accepted = saved && saved_report_check(source, saved, &diags);
  if (accepted != (diags.error_count == 0)) {
    __builtin_trap();
  }
  if (accepted) {
    compare(arena, saved, known_report(arena), &diags);
    compare(arena, known_report(arena), saved, &diags);
    compare(arena, saved, saved, &diags);
  }
  Text messages = text_new(arena);
  diags_render(&diags, false, &messages);
  arena_free(arena);
  return 0;
}
