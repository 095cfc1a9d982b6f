// Writes a report tree in one of the output formats.
#pragma once

#include "support/text.h"
#include "support/tree.h"

typedef enum {
  FORMAT_TABLE,
  FORMAT_YAML,
  FORMAT_JSON,
  FORMAT_CSV,
  FORMAT_MARKDOWN,
  FORMAT_HTML,
  FORMAT_COUNT
} Format;

typedef struct {
  Format format;
  int depth; // Levels of names that a table shows; 0 for all.
  bool color;
} Style;

void report_write(const Tree *report, const Style *style, Text *out);
