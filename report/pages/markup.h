// How a page's parts are spelt in one format. Text reaches these with no control characters.
#pragma once

#include "report/pages/page.h"

typedef struct Markup {
  void (*heading)(Page *page, const char *text);
  void (*line)(Page *page, Tone tone, const char *text);
  // Every row has a cell for every column. `header` says whether any column has a title.
  void (*table)(Page *page, const Table *table, bool header);
  bool tight_headings; // No blank line follows a heading.
} Markup;

// These are all in columns of a terminal.
enum { INDENT_WIDTH = 2, COLUMN_GAP = 2 };
// -1 for a column whose cells are all empty.
int *table_column_widths(const Table *table);
