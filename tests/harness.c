#include "tests/harness.h"

#include "driver/api/handle.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { KEPT_OUTCOMES = 8 };

static Arena *arena;
static const char *scratch_folder;
static Netc *handles[KEPT_OUTCOMES];
static unsigned run_count;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static void clean_up(void) {
  for (int i = 0; i < KEPT_OUTCOMES; i++) {
    netc_free(handles[i]);
  }
  if (scratch_folder) {
    nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
  }
  arena_free(arena);
}

Arena *test_arena(void) {
  if (!arena) {
    arena = arena_new();
    atexit(clean_up);
  }
  return arena;
}

Diags *test_diags(void) {
  Diags *diags = NEW(test_arena(), Diags);
  diags->arena = arena;
  return diags;
}

const char *test_messages(const Diags *diags) {
  Text text = text_new(test_arena());
  diags_render(diags, false, &text);
  return text.bytes;
}

const Limits *test_limits(void) {
  Limits limits = limits_standard();
  return COPY_ARRAY(test_arena(), Limits, &limits, 1);
}

const char *test_path(const char *name) {
  if (!scratch_folder) {
    const char *parent = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    scratch_folder = mkdtemp(string_format(test_arena(), "%s/netc-test-XXXXXX", parent));
    assert_non_null(scratch_folder);
  }
  return string_format(arena, "%s/%s", scratch_folder, name);
}

const char *test_write_bytes(const char *name, const void *bytes, size_t size) {
  for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
    mkdir(test_path(string_copy(test_arena(), name, (size_t)(slash - name))), 0777);
  }
  const char *path = test_path(name);
  assert_true(file_write(test_diags(), path, &(Bytes){bytes, size}, 1));
  return path;
}

const char *test_write(const char *name, const char *text) {
  return test_write_bytes(name, text, strlen(text));
}

const char *test_read(const char *path) {
  Bytes bytes;
  assert_true(file_map(test_arena(), test_diags(), path, &bytes));
  return string_copy(arena, (const char *)bytes.data, bytes.size);
}

static StringList split_words(const char *line) {
  StringList words = {0};
  for (line += strspn(line, " "); *line; line += strspn(line, " ")) {
    Text word = text_new(arena);
    for (bool quoted = false; *line && (quoted || *line != ' '); line++) {
      if (*line == '\'') {
        quoted = !quoted;
      } else {
        text_add_char(&word, *line);
      }
    }
    list_push(arena, &words, word.bytes);
  }
  return words;
}

static Outcome run_line(const char *source, const char *format, va_list arguments) {
  StringList words = split_words(string_vformat(test_arena(), format, arguments));
  if (source) {
    list_push(arena, &words, test_write("model.net", source));
  }
  Netc **netc = &handles[run_count++ % KEPT_OUTCOMES];
  netc_free(*netc);
  *netc = netc_new();
  int status = (int)netc_command(*netc, words.count, words.items);
  size_t length;
  const char *output = netc_text(*netc, &length);
  return (Outcome){status, output, netc_messages(*netc), (*netc)->session.report, length};
}

Outcome run_netc(const char *source, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Outcome outcome = run_line(source, format, arguments);
  va_end(arguments);
  return outcome;
}

Outcome run_netc_ok(const char *source, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Outcome outcome = run_line(source, format, arguments);
  va_end(arguments);
  if (outcome.status != 0) {
    fail_msg("netc exits %d:\n%s", outcome.status, outcome.messages);
  }
  return outcome;
}

Graph *test_graph(const char *source, bool training) {
  ModelRequest request = {
      .arena = test_arena(), .diags = test_diags(), .limits = test_limits(), .training = training};
  Graph *graph = net_load(&request, source_decode(arena, test_diags(), "model.net",
                                                  string_bytes(source), ENCODING_UTF8));
  if (!graph) {
    fail_msg("%s", test_messages(request.diags));
  }
  return graph;
}

const Tree *report_at(const Tree *report, const char *path) {
  report = report_follow(test_arena(), report, path);
  if (!report) {
    fail_msg("the report has no %s", path);
  }
  return report;
}

const char *report_text(const Tree *report, const char *path) {
  return tree_text(test_arena(), report_at(report, path));
}

// SplitMix64.
int random_below(uint64_t *state, int bound) {
  uint64_t z = *state += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return (int)((z ^ (z >> 31)) % (uint64_t)bound);
}

void check_contains(const char *text, const char *part, bool wanted, const char *file, int line) {
  if ((strstr(text, part) != NULL) != wanted) {
    print_error("\"%s\" is %s:\n%.900s\n", part, wanted ? "not in" : "in", text);
    _fail(file, line);
  }
}

int run_row_tests(const char *group, CMUnitTestFunction test, const void *rows, int count,
                  size_t row_size) {
  struct CMUnitTest *tests = NEW_ARRAY(test_arena(), struct CMUnitTest, count);
  for (int i = 0; i < count; i++) {
    const void *row = (const char *)rows + (size_t)i * row_size;
    tests[i] = (struct CMUnitTest){
        .name = *(const char *const *)row, .test_func = test, .initial_state = (void *)row};
  }
  return _cmocka_run_group_tests(group, tests, (size_t)count, NULL, NULL);
}
