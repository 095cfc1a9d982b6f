#include "frontend/hugging_face/quantization/names.h"

#include <fnmatch.h>
#include <regex.h>
#include <string.h>

// These bound the time that matching takes.
enum { LONGEST_PATTERN = 255, MOST_WILDCARDS = 4096, MOST_EXPRESSIONS = 1024, MOST_PLUSES = 8 };

struct NamePattern {
  const char *text;
  NameSyntax syntax;
  const void *value;
  size_t plain_start;  // Of a shell pattern: the bytes before its first wildcard.
  const char *holding; // Of a shell pattern: that for the modules within its own.
  regex_t *expression;
  bool matched;
};

static void free_expression(void *expression) {
  regfree(expression);
}

// Python's notation in POSIX's. Null for what POSIX lacks, and for counted or nested repeats, which
// the C library expands without a limit.
static const char *as_posix(Arena *arena, const char *python) {
  Text posix = text_new(arena);
  int pluses = 0;
  bool in_set = false;
  for (const char *c = python; *c; c++) {
    if (*c == '\\' && c[1] == 'd') {
      text_add(&posix, in_set ? "0-9" : "[0-9]");
      c++;
    } else if (*c == '\\' && c[1] == 'w') {
      text_add(&posix, in_set ? "[:alnum:]_" : "[[:alnum:]_]");
      c++;
    } else if (*c == '\\' && c[1] && strchr("._-", c[1])) {
      text_add(&posix, *++c == '.' && !in_set ? "\\." : string_copy(arena, c, 1));
    } else if (string_starts_with(c, "(?:")) {
      text_add_char(&posix, '(');
      c += 2;
    } else if (*c == '\\' || *c == '{' || string_starts_with(c, "(?") ||
               (*c == '+' && ++pluses > MOST_PLUSES)) {
      return NULL;
    } else if (*c != '?' || c == python || !strchr("*+?", c[-1])) { // Laziness changes no verdict.
      text_add_char(&posix, *c);
      in_set = *c == '[' || (in_set && *c != ']');
    }
  }
  return posix.bytes;
}

static bool compile(Arena *arena, NamePattern *pattern, const char *python, const char *ending) {
  const char *posix = as_posix(arena, python);
  pattern->expression = NEW(arena, regex_t);
  if (!posix || regcomp(pattern->expression, string_format(arena, "^(%s)%s", posix, ending),
                        REG_EXTENDED | REG_NOSUB) != 0) {
    return false;
  }
  arena_defer(arena, free_expression, pattern->expression);
  return true;
}

const char *names_add(Arena *arena, NameTable *table, NameSyntax syntax, const char *pattern,
                      const void *value) {
  size_t length = strlen(pattern);
  if (length > LONGEST_PATTERN) {
    return "is longer than 255 bytes";
  }
  NamePattern *added = NEW(arena, NamePattern);
  *added = (NamePattern){pattern, syntax, value, .plain_start = strcspn(pattern, "*?[")};
  const char *experts = strstr(pattern, "experts");
  table->tells_experts_apart |= strpbrk(experts ? experts : "", "0123456789[\\?") != NULL;
  bool is_expression = syntax == NAMES_OF_TRANSFORMERS ? strpbrk(pattern, "*?+[(|^$\\") != NULL
                                                       : syntax == NAMES_OF_COMPRESSED_TENSORS &&
                                                             string_starts_with(pattern, "re:");
  if (!is_expression && (syntax != NAMES_OF_MODELOPT || added->plain_start == length)) {
    if (!map_get(&table->plain, pattern)) {
      map_put(arena, &table->plain, pattern, added);
      list_push(arena, &table->all, added);
    }
    table->has_length[length] = true;
    table->has_endings |= syntax == NAMES_OF_TRANSFORMERS;
    return NULL;
  }
  table->expressions += is_expression;
  if (table->with_wildcards.count == MOST_WILDCARDS || table->expressions > MOST_EXPRESSIONS) {
    return "is one too many: a list may have 4,096 patterns, and 1,024 regular expressions";
  }
  list_push(arena, &table->all, added);
  list_push(arena, &table->with_wildcards, added);
  added->holding = string_format(arena, "%s.*", pattern);
  bool is_valid = !is_expression || (syntax == NAMES_OF_TRANSFORMERS
                                         ? compile(arena, added, pattern,
                                                   string_ends_with(pattern, ".") ? "" : "(\\.|$)")
                                         : compile(arena, added, pattern + strlen("re:"), ""));
  return is_valid ? NULL : "is no regular expression that netc can read";
}

static bool wildcards_match(const NamePattern *pattern, const char *module) {
  if (pattern->expression) {
    return regexec(pattern->expression, module, 0, NULL, 0) == 0;
  }
  return strncmp(pattern->text, module, pattern->plain_start) == 0 &&
         (fnmatch(pattern->text, module, 0) == 0 || fnmatch(pattern->holding, module, 0) == 0);
}

static const void *record_match(NamePattern *pattern, const void *closer) {
  pattern->matched = true;
  return closer ? closer : pattern->value;
}

const void *names_find(const NameTable *table, const char *module) {
  const void *value = NULL;
  size_t length = strlen(module);
  for (size_t part = length; part > 0 && table->plain.count > 0; part--) {
    if (part > LONGEST_PATTERN || !table->has_length[part]) {
      continue;
    }
    bool ends_module = part == length || module[part] == '.' || module[part - 1] == '.';
    NamePattern *start = ends_module ? map_get_bytes(&table->plain, module, part) : NULL;
    if (start && (part == length || start->syntax != NAMES_OF_COMPRESSED_TENSORS)) {
      value = record_match(start, value);
    }
    NamePattern *end =
        table->has_endings ? map_get_bytes(&table->plain, module + length - part, part) : NULL;
    if (end && end->syntax == NAMES_OF_TRANSFORMERS) {
      value = record_match(end, value);
    }
  }
  for (int i = 0; i < table->with_wildcards.count; i++) {
    NamePattern *pattern = table->with_wildcards.items[i];
    if (!(value && pattern->matched) && wildcards_match(pattern, module)) {
      value = record_match(pattern, value);
    }
  }
  return value;
}

void names_unmatched(Arena *arena, const NameTable *table, StringList *patterns) {
  for (int i = 0; i < table->all.count; i++) {
    if (!table->all.items[i]->matched) {
      list_push(arena, patterns, table->all.items[i]->text);
    }
  }
}
