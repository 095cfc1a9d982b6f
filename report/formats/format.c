// The table of formats, and how a report is laid out as YAML or JSON: a row to a line, so that a
// committed report has a readable diff.
#include "report/formats/format.h"

#include "formats/json.h"
#include "formats/yaml.h"
#include "report/formats/writers.h"

static bool holds_maps(const Tree *tree) {
  return tree->count > 0 && tree->first->kind == TREE_MAP;
}

// A row of a list keeps to one line unless it holds a map of maps. So does an inner map of scalars.
static bool takes_block_style(const Tree *branch, int depth) {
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

static void write_yaml(const Tree *report, const Style *style, Text *out) {
  (void)style;
  yaml_write(report, takes_block_style, out);
}

static void write_json(const Tree *report, const Style *style, Text *out) {
  (void)style;
  json_write(report, (JsonStyle){.block_style = takes_block_style}, out);
}

const ReportFormatDef report_formats[FORMAT_COUNT] = {
    [FORMAT_TABLE] = {.write = write_table},
    [FORMAT_YAML] = {.extensions = {".yaml", ".yml"}, .write = write_yaml},
    [FORMAT_JSON] = {.extensions = {".json"}, .write = write_json},
    [FORMAT_CSV] = {.extensions = {".csv"}, .write = write_csv},
    [FORMAT_MARKDOWN] = {.extensions = {".md", ".markdown"}, .write = write_markdown},
    [FORMAT_HTML] = {.extensions = {".html", ".htm"}, .write = write_html},
};

void report_write(const Tree *report, const Style *style, Text *out) {
  report_formats[style->format].write(report, style, out);
}
