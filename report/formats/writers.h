// The writers that the table in format.c names.
#pragma once

#include "report/formats/format.h"

void write_table(const Tree *report, const Style *style, Text *out);
void write_csv(const Tree *report, const Style *style, Text *out);
void write_markdown(const Tree *report, const Style *style, Text *out);
void write_html(const Tree *report, const Style *style, Text *out);
