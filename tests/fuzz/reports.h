// What the fuzzers of budgets and saved reports share.
#pragma once

#include "formats/document.h"
#include "report/formats/format.h"
#include "support/file.h"

#include <string.h>

static inline Tree *known_report(Arena *arena) {
  static const char text[] =
      "schema: 1\n"
      "settings: {n: 1}\n"
      "total: {params: 30, buffers: 0, macs: 48, flops: 108, peak_memory: 64}\n"
      "ops:\n"
      "- {name: a.b, op: linear, shape: [2, 4], params: 20, macs: 32, flops: 72}\n"
      "- {name: d, op: linear, shape: [2, 2], params: 10, macs: 8, flops: 18}\n"
      "- {name: d, op: linear, shape: [2, 2], params: 0, macs: 8, flops: 18}\n"
      "by_module: {a: {params: 20, macs: 32, flops: 72}}\n"
      "peak: {tensors: [{name: a.b, bytes: 32}]}\n"
      "backward: {total: {macs: 64, flops: 130}, ops: []}\n"
      "prediction: {device: some, ms: 0.5}\n";
  Diags diags = {.arena = arena};
  return document_read(arena, &diags, &(Source){"known", text, strlen(text)});
}

// Writes the report in every format, and reads the YAML and the JSON back.
static inline void write_every_format(Arena *arena, const Tree *report) {
  for (ReportFormat format = 0; format < FORMAT_COUNT; format++) {
    Text text = text_new(arena);
    report_write(report, &(Style){.format = format}, &text);
    Diags diags = {.arena = arena};
    // The reader limits nesting, and in JSON the length of a key.
    bool readable = format == FORMAT_YAML || (format == FORMAT_JSON && text.length < 1024);
    if (readable && !document_read(arena, &diags, &(Source){"output", text.bytes, text.length}) &&
        !strstr(diags.all.items[0]->message, "nested")) {
      __builtin_trap();
    }
  }
}
