// Chooses the writer, and for the formats that people read, the sections and their order.
#include "report/formats/writers.h"
#include "report/pages/markup.h"
#include "report/pages/topics/topics.h"

static bool holds_maps(const Tree *tree) {
  return tree->count > 0 && tree->first->kind == TREE_MAP;
}

// A row of a list keeps to one line unless it holds a map of maps. So does an inner map of scalars.
bool branch_spreads(const Tree *branch, int depth) {
  if (branch->count == 0) {
    return false;
  }
  if (depth == 0) {
    return true;
  }
  if (branch->kind == TREE_LIST) {
    return holds_maps(branch);
  }
  for (const Tree *child = branch->first; child; child = child->next) {
    bool nested = holds_maps(child) && (branch->key || child->kind == TREE_MAP);
    if (nested || (branch->key && child->kind == TREE_MAP)) {
      return true;
    }
  }
  if (!branch->key) {
    return false;
  }
  return depth == 1 ? !string_equal(branch->key, "settings") : string_equal(branch->key, "total");
}

typedef enum {
  SHOW_ALWAYS,
  SHOW_AS_TEXT,   // In HTML the script draws it.
  SHOW_AS_DETAIL, // Also left out when the mode has rows of its own to show.
} Showing;

static const struct {
  const char *key;
  void (*write)(Page *page, const Tree *report);
  Showing showing;
} sections[] = {
    {"net", section_model, SHOW_ALWAYS},
    {"ops", section_ops, SHOW_AS_DETAIL},
    {"ops", section_working, SHOW_AS_TEXT},
    {"by_op", section_by_op, SHOW_AS_DETAIL},
    {"peak", section_peak, SHOW_AS_DETAIL},
    {"ops", section_notes, SHOW_ALWAYS},
    {"total", section_totals, SHOW_ALWAYS},
    {"backward", section_step, SHOW_ALWAYS},
    {"conventions", section_conventions, SHOW_ALWAYS},
    {"models", section_models, SHOW_ALWAYS},
    {"weights", section_weights, SHOW_ALWAYS},
    {"sweep", section_sweep, SHOW_ALWAYS},
    {"diff", section_diff, SHOW_ALWAYS},
    {"prediction", section_prediction, SHOW_ALWAYS},
    {"results", section_results, SHOW_ALWAYS},
    {"timing", section_timing, SHOW_ALWAYS},
    {"validation", section_validation, SHOW_ALWAYS},
    {"training", section_training, SHOW_ALWAYS},
    {"comparison", section_comparison, SHOW_ALWAYS},
    {"budget", section_budget, SHOW_ALWAYS},
};

void write_sections(const Tree *report, Page *page) {
  bool has_own_rows = tree_get(report, "timing") || tree_get(report, "validation") ||
                      tree_get(report, "training") || tree_get(report, "comparison") ||
                      tree_get(report, "conventions");
  Showing most = page->style->format == FORMAT_HTML ? SHOW_ALWAYS
                 : has_own_rows                     ? SHOW_AS_TEXT
                                                    : SHOW_AS_DETAIL;
  for (int i = 0; i < COUNT_OF(sections); i++) {
    if (sections[i].showing <= most && tree_get(report, sections[i].key)) {
      sections[i].write(page, report);
    }
  }
}

static void write_page(const Tree *report, const Style *style, const Markup *markup, Text *out) {
  Page page = {.arena = arena_child(out->arena), .style = style, .markup = markup, .out = out};
  if (style->format == FORMAT_HTML) {
    write_html(report, &page);
  } else {
    write_sections(report, &page);
  }
  arena_free(page.arena);
}

void report_write(const Tree *report, const Style *style, Text *out) {
  switch (style->format) {
  case FORMAT_YAML:
    write_yaml(report, out);
    break;
  case FORMAT_JSON:
    write_json(report, out);
    break;
  case FORMAT_CSV:
    write_csv(report, out);
    break;
  case FORMAT_MARKDOWN:
    write_page(report, style, &markdown_markup, out);
    break;
  case FORMAT_HTML:
    write_page(report, style, &html_markup, out);
    break;
  default:
    write_page(report, style, &terminal_markup, out);
  }
}
