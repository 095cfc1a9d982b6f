// Words a syntax error: what was expected, what was found, the bracket that is still open, and the
// fix when the text looks like a habit from another language.
#include "grammar/parser.h"

#include <string.h>

// Each level of nesting leaves at most this many symbols on the parser's stack.
enum { SYMBOLS_PER_LEVEL = 32, LONGEST_QUOTE = 40 };

long parser_stack_limit(const Parser *parser) {
  return SYMBOLS_PER_LEVEL * (long)(parser->syntax.limits->value[LIMIT_SYNTAX_DEPTH] + 8);
}

void net_error(const Range *range, Parser *parser, const char *message) {
  (void)message;
  const Syntax *s = &parser->syntax;
  limit_check(s->limits, LIMIT_SYNTAX_DEPTH, parser_stack_limit(parser), s->diags,
              syntax_span(s, *range));
}

static const char *token_text(const Parser *parser, const Token *token) {
  const Syntax *s = &parser->syntax;
  uint32_t length = token->range.end - token->range.begin;
  return string_head(s->arena, s->source->text + token->range.begin,
                     length < LONGEST_QUOTE ? length : LONGEST_QUOTE);
}

static const char *found_text(const Parser *parser) {
  if (parser->current.kind == TOKEN_OPEN_STRING) {
    return "a string";
  }
  if (parser->current_is_added && parser->ahead.kind == TOKEN_EOF) {
    return "the end of the file";
  }
  if (parser->current_is_added && parser->ahead.starts_line) {
    return "the end of the line";
  }
  return string_format(parser->syntax.arena, "'%s'", token_text(parser, &parser->ahead));
}

static const char *expected_text(Arena *arena, const Expected *expected) {
  if (expected->item) {
    return "'def', 'net', 'param', 'import' or a constant";
  }
  if (expected->statement || expected->value) {
    return expected->statement ? "a statement" : "a value";
  }
  const StringList *tokens = &expected->tokens;
  if (tokens->count < 2) {
    return tokens->count ? tokens->items[0] : "an operator";
  }
  return string_format(arena, "%s or %s",
                       string_join(arena, tokens->items, tokens->count - 1, ", "),
                       tokens->items[tokens->count - 1]);
}

typedef struct {
  const char *first, *previous, *found; // The statement's tokens; null matches any.
  const char *hint;
} Habit;

static const Habit habits[] = {
    {.first = "elif", .hint = "write 'else if'"},
    {.found = "elif", .hint = "write 'else if'"},
    {.first = "while", .hint = "loops unroll, so write 'for i in range(n)'"},
    {.first = "class", .hint = "a model is a 'net', and a block of layers is a 'def'"},
    {.first = "from", .hint = "write import \"file.net\"; the standard layers need no import"},
    {.first = "import", .hint = "write import \"file.net\"; the standard layers need no import"},
    {.first = "//", .hint = "a comment starts with '#'"},
    {.first = "/", .hint = "a comment starts with '#'"},
    {.found = "is", .hint = "compare with '==' or '!='"},
    {.found = "&", .hint = "write 'and', or '*' between bool tensors"},
    {.found = "|", .hint = "write '|>' for a pipe, or 'or'"},
    {.found = "!", .hint = "write 'not'"},
    {.found = "^", .hint = "write '**' for a power"},
    {.found = "×", .hint = "write '*'"},
    {.previous = "lambda", .hint = "write a 'def' at the top of the file, and pass its name"},
    {.previous = "f", .found = "\"", .hint = "every string interpolates, so drop the 'f'"},
    {.previous = "as", .hint = "a label is a name or a string, such as \"0\" or \"layer.1\""},
    {.first = "if", .found = "=", .hint = "compare with '=='"},
    {.first = "net", .found = ")", .hint = "an input has a type, as in x: f32[1, 3, 224, 224]"},
    {.first = "def", .previous = ")", .found = ":", .hint = "a block stands between '{' and '}'"},
    {.first = "net", .previous = ")", .found = ":", .hint = "a block stands between '{' and '}'"},
    {.first = "for", .found = ":", .hint = "a block stands between '{' and '}'"},
    {.first = "if", .found = ":", .hint = "a block stands between '{' and '}'"},
    {.found = "for", .hint = "a comprehension has square brackets and one 'for'"},
};

static bool matches(const Parser *parser, const Token *token, const char *text) {
  return !text || string_equal(token_text(parser, token), text);
}

static void add_hint(const Parser *parser, Diagnostic *error) {
  int kind = parser->current.kind;
  if (kind == TOKEN_DEF || kind == TOKEN_NET || kind == TOKEN_PARAM || kind == TOKEN_IMPORT) {
    diag_hint(error, "'%s' stands only at the top of a file; is a bracket above still open?",
              token_text(parser, &parser->current));
    return;
  }
  if (parser->current.starts_line && (kind == '+' || kind == '*' || kind == TOKEN_MULTIPLY) &&
      !matches(parser, &parser->current, "//") && !matches(parser, &parser->current, "/")) {
    diag_hint(error, "to continue a line, end it with the operator");
    return;
  }
  for (const Habit *habit = habits; habit < habits + COUNT_OF(habits); habit++) {
    if (matches(parser, &parser->statement, habit->first) &&
        matches(parser, &parser->previous, habit->previous) &&
        matches(parser, &parser->current, habit->found)) {
      diag_hint(error, "%s", habit->hint);
      return;
    }
  }
}

static uint32_t line_end(const Source *source, uint32_t at) {
  const char *end = memchr(source->text + at, '\n', source->length - at);
  return (uint32_t)(end ? (size_t)(end - source->text) : source->length) + 1;
}

// Whether the error is on a later line that is indented like a statement of its own.
static bool left_statement(const Parser *parser, const Opener *open) {
  const Token *token = &parser->current;
  return token->kind != TOKEN_INVALID && token->kind != ')' && token->kind != ']' &&
         token->indent <= parser->statement.indent &&
         token->range.begin >= line_end(parser->syntax.source, open->range.begin);
}

void parser_report(Parser *parser, const Expected *expected) {
  Syntax *s = &parser->syntax;
  const Token *token = &parser->current;
  const Opener *open = filter_innermost(parser);
  bool at_end = token->kind == TOKEN_EOF;
  bool had_error = s->diags->error_count > parser->errors_before;
  if (parser->stopped || token->range.begin < parser->quiet_until || (at_end && had_error)) {
    return;
  }
  parser->quiet_until = line_end(s->source, token->range.begin);
  if (open && (at_end || (open->kind != '{' && left_statement(parser, open)))) {
    diag_error(s->diags, syntax_span(s, open->range), "this '%c' is never closed", open->kind);
    return;
  }
  Span span = syntax_span(s, token->range);
  Diagnostic *error = token->kind == TOKEN_INVALID
                          ? diag_error(s->diags, span, "%s", token->value.text)
                          : diag_error(s->diags, span, "expected %s, not %s",
                                       expected_text(s->arena, expected), found_text(parser));
  add_hint(parser, error);
  bool ends_block = token->kind == TOKEN_DEF || token->kind == TOKEN_NET;
  if (open && token->starts_line && (open->kind != '{' || ends_block)) {
    diag_see_also(error, syntax_span(s, open->range), "this '%c' is still open", open->kind);
  }
}
