// The formats that programs read, and the HTML page. Each is a file of its own.
#pragma once

#include "report/pages/page.h"

void write_json(const Tree *tree, Text *out);
// JSON that is safe inside a <script> element, with integers that JavaScript would round as
// strings.
void write_script_json(const Tree *tree, Text *out);
void write_yaml(const Tree *report, Text *out);
void write_csv(const Tree *report, Text *out);
void write_html(const Tree *report, Page *page);

// Every section that the report has, in order.
void write_sections(const Tree *report, Page *page);

// Whether JSON and YAML give each child of a list or a map a line of its own.
bool branch_spreads(const Tree *branch, int depth);
