// Writes a report tree in one of the output formats.
#pragma once

#include "report/style.h"
#include "support/text.h"
#include "support/tree.h"

typedef struct {
  const char *extensions[3]; // With their dots; a null ends them.
  void (*write)(const Tree *report, const Style *style, Text *out);
} ReportFormatDef;

extern const ReportFormatDef report_formats[FORMAT_COUNT];

void report_write(const Tree *report, const Style *style, Text *out);
