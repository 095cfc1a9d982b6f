// Brings text to UTF-8, through iconv.
#include "support/file.h"

#include <errno.h>
#include <iconv.h>

typedef struct {
  const char *name; // iconv's.
  size_t unit_bytes;
  bool among_utf8; // It stands only for the bytes that are not valid UTF-8.
} Charset;

// Unmarked UTF-16 of text that starts in ASCII has a zero in every other byte.
static bool alternates_with_zeros(Bytes bytes, int first_zero) {
  const uint8_t *data = bytes.data;
  return bytes.size >= 4 && data[first_zero] == 0 && data[first_zero + 2] == 0 &&
         data[1 - first_zero] != 0 && data[3 - first_zero] != 0;
}

// Files that netc 0.1 read rely on these guesses. Add none.
static Charset guess_charset(Bytes bytes) {
  if (bytes_start_with(bytes, "\xff\xfe") || alternates_with_zeros(bytes, 1)) {
    return (Charset){"UTF-16LE", 2, false};
  }
  if (bytes_start_with(bytes, "\xfe\xff") || alternates_with_zeros(bytes, 0)) {
    return (Charset){"UTF-16BE", 2, false};
  }
  return (Charset){"WINDOWS-1252", 1, true};
}

static void close_converter(void *converter) {
  iconv_close(converter);
}

// A unit that stands for no character becomes U+FFFD. False if iconv lacks the charset.
static bool convert(Charset charset, Bytes bytes, Text *text) {
  iconv_t converter = iconv_open("UTF-8", charset.name);
  if (converter == (iconv_t)-1) {
    return false;
  }
  arena_defer(text->arena, close_converter, converter);
  char *in = (char *)bytes.data;
  for (const char *end = in + bytes.size; (size_t)(end - in) >= charset.unit_bytes;) {
    char chunk[4096], *out = chunk;
    size_t room = sizeof chunk;
    size_t left = charset.among_utf8 ? 1 : (size_t)(end - in);
    bool stuck = iconv(converter, &in, &left, &out, &room) == (size_t)-1 && errno != E2BIG &&
                 left >= charset.unit_bytes;
    text_add_bytes(text, chunk, (size_t)(out - chunk));
    text_add(text, stuck ? "\ufffd" : "");
    in += stuck ? charset.unit_bytes : 0;
    size_t valid = charset.among_utf8 ? utf8_valid_length(in, (size_t)(end - in)) : 0;
    text_add_bytes(text, in, valid);
    in += valid;
  }
  return true;
}

const Source *source_decode(Arena *arena, Diags *diags, const char *path, Bytes bytes,
                            Encoding encoding) {
  Charset charset = guess_charset(bytes);
  size_t valid = encoding == ENCODING_UTF8 || charset.among_utf8
                     ? utf8_valid_length((const char *)bytes.data, bytes.size)
                     : 0;
  Text text = text_new(arena);
  text_add_bytes(&text, bytes.data, valid);
  if (valid < bytes.size && encoding == ENCODING_UTF8) {
    diag_error(diags, span_of_file(diags->arena, path), "this is not UTF-8, from byte %zu on",
               valid + 1);
    return NULL;
  }
  if (valid < bytes.size &&
      !convert(charset, (Bytes){bytes.data + valid, bytes.size - valid}, &text)) {
    diag_error(diags, span_of_file(diags->arena, path),
               "this system's iconv cannot convert %s: save the file as UTF-8", charset.name);
    return NULL;
  }
  size_t mark = string_starts_with(text.bytes, "\ufeff") ? strlen("\ufeff") : 0;
  Source *source = NEW(arena, Source);
  *source = (Source){path, text.bytes + mark, text.length - mark};
  return source;
}
