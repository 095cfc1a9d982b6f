// Gives pasted YAML or JSON the spaces and quotes that its writer meant. One character takes the
// place of one, so that lines and columns stay. Quoted text is left as it is.
#include "support/file.h"
#include "support/unicode.h"

#include <string.h>

typedef struct {
  const char *pasted;
  char plain;
} Lookalike;

static const Lookalike lookalikes[] = {
    {"\u00a0", ' '}, {"\u2002", ' '},  {"\u2003", ' '},  {"\u2007", ' '},  {"\u2009", ' '},
    {"\u202f", ' '}, {"\u3000", ' '},  {"\t", ' '},      {"\u201c", '"'},  {"\u201d", '"'},
    {"\u201e", '"'}, {"\u2018", '\''}, {"\u2019", '\''}, {"\u201a", '\''},
};

// The first byte, unless a lookalike starts there.
static char plain_form(Bytes rest, size_t *length) {
  bool is_printable_ascii = rest.data[0] >= ' ' && rest.data[0] <= '~';
  for (size_t i = 0; !is_printable_ascii && i < COUNT_OF(lookalikes); i++) {
    if (bytes_start_with(rest, lookalikes[i].pasted)) {
      *length = strlen(lookalikes[i].pasted);
      return lookalikes[i].plain;
    }
  }
  *length = 1;
  return (char)rest.data[0];
}

const Source *source_retyped(Arena *arena, const Source *source) {
  if (ascii_length(source->text, source->length) == source->length &&
      !memchr(source->text, '\t', source->length)) {
    return source;
  }
  Text text = text_new(arena);
  char last = '\n'; // Spaces aside.
  char quote = 0;   // That of the open string.
  bool quote_is_curly = false, escaped = false;
  for (size_t at = 0, length; at < source->length; at += length) {
    const char *here = source->text + at;
    char plain = plain_form((Bytes){(const uint8_t *)here, source->length - at}, &length);
    bool opens = !quote && (plain == '"' || plain == '\'') && strchr("\n:,[{-", last);
    bool closes = quote && plain == quote && !escaped && (quote_is_curly || length == 1);
    if (opens || closes || (!quote && plain == ' ')) {
      text_add_char(&text, plain);
    } else {
      text_add_bytes(&text, here, length);
    }
    if (opens) {
      quote = plain;
      quote_is_curly = length > 1;
    } else if (closes || plain == '\n') {
      quote = 0;
    }
    escaped = quote == '"' && plain == '\\' && !escaped;
    last = plain == ' ' ? last : plain;
  }
  Source *retyped = NEW(arena, Source);
  *retyped = (Source){source->path, text.bytes, text.length};
  return retyped;
}
