#include "frontend/onnx/file/wire.h"

#include <pb_encode.h>
#include <string.h>

WireReader wire_open(Bytes message, const uint8_t **fault) {
  return (WireReader){.stream = pb_istream_from_buffer(message.data, message.size),
                      .end = message.size ? message.data + message.size : message.data,
                      .fault = fault};
}

static const uint8_t *position(const WireReader *reader) {
  return reader->end - reader->stream.bytes_left;
}

static bool read_number(WireReader *reader, pb_wire_type_t type, uint64_t *bits) {
  if (type == PB_WT_32BIT) {
    uint32_t narrow = 0;
    bool ok = pb_decode_fixed32(&reader->stream, &narrow);
    *bits = narrow;
    return ok;
  }
  if (type == PB_WT_64BIT) {
    return pb_decode_fixed64(&reader->stream, bits);
  }
  return type == PB_WT_VARINT && pb_decode_varint(&reader->stream, bits);
}

static bool read_field(WireReader *reader, WireField *field) {
  bool at_end = false;
  if (!pb_decode_tag(&reader->stream, &field->type, &field->number, &at_end) || !field->number) {
    return false;
  }
  if (field->type != PB_WT_STRING) {
    return read_number(reader, field->type, &field->bits);
  }
  uint64_t length = 0;
  if (!pb_decode_varint(&reader->stream, &length) || length > reader->stream.bytes_left) {
    return false;
  }
  field->bytes = (Bytes){position(reader), length};
  return pb_read(&reader->stream, NULL, length);
}

bool wire_next(WireReader *reader, WireField *field) {
  if (*reader->fault || reader->stream.bytes_left == 0) {
    return false;
  }
  const uint8_t *start = position(reader);
  *field = (WireField){0};
  if (!read_field(reader, field)) {
    *reader->fault = start;
  }
  return !*reader->fault;
}

WireNumbers wire_numbers(const WireField *field, pb_wire_type_t type, const uint8_t **fault) {
  return (WireNumbers){.packed = wire_open(field->bytes, fault),
                       .type = type,
                       .single = field->type == type,
                       .bits = field->bits};
}

bool wire_next_number(WireNumbers *numbers, uint64_t *bits) {
  if (numbers->single) {
    numbers->single = false;
    *bits = numbers->bits;
    return true;
  }
  WireReader *reader = &numbers->packed;
  if (*reader->fault || reader->stream.bytes_left == 0) {
    return false;
  }
  const uint8_t *start = position(reader);
  if (!read_number(reader, numbers->type, bits)) {
    *reader->fault = start;
  }
  return !*reader->fault;
}

float wire_float(uint64_t bits) {
  uint32_t narrow = (uint32_t)bits;
  float value;
  memcpy(&value, &narrow, sizeof value);
  return value;
}

static bool append(pb_ostream_t *stream, const pb_byte_t *bytes, size_t count) {
  text_add_bytes(stream->state, bytes, count);
  return true;
}

// Writing to a Text cannot fail, so nanopb's results need no check.
static pb_ostream_t begin_field(Text *out, uint32_t number, pb_wire_type_t type) {
  pb_ostream_t stream = {.callback = append, .state = out, .max_size = SIZE_MAX};
  pb_encode_tag(&stream, type, number);
  return stream;
}

void wire_put_integer(Text *out, uint32_t number, int64_t value) {
  pb_ostream_t stream = begin_field(out, number, PB_WT_VARINT);
  pb_encode_varint(&stream, (uint64_t)value);
}

void wire_put_float(Text *out, uint32_t number, float value) {
  pb_ostream_t stream = begin_field(out, number, PB_WT_32BIT);
  pb_encode_fixed32(&stream, &value);
}

void wire_put_header(Text *out, uint32_t number, size_t length) {
  pb_ostream_t stream = begin_field(out, number, PB_WT_STRING);
  pb_encode_varint(&stream, length);
}

void wire_put_string(Text *out, uint32_t number, const char *string) {
  wire_put_header(out, number, strlen(string));
  text_add(out, string);
}

void wire_put_message(Text *out, uint32_t number, const Text *message) {
  wire_put_header(out, number, message->length);
  text_add_bytes(out, message->bytes, message->length);
}
