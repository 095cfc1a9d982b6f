// The protobuf wire format, on nanopb's streams. Reading visits one field at a time and copies
// nothing, so fields that netc does not know, and the bytes of weights, are stepped over untouched.
#pragma once

#include "support/file.h"

#include <pb_decode.h>

typedef struct {
  uint32_t number;
  pb_wire_type_t type;
  uint64_t bits; // Of a varint or a fixed-width number.
  Bytes bytes;   // Of a string, a message or a packed list.
} WireField;

typedef struct {
  pb_istream_t stream;
  const uint8_t *end;
  const uint8_t **fault; // Shared by nested readers: where the first malformed field begins.
} WireReader;

WireReader wire_open(Bytes message, const uint8_t **fault);
// False at the end of the message, and once there is a fault.
bool wire_next(WireReader *reader, WireField *field);

// The numbers in one field of a repeated list, which may be packed or not.
typedef struct {
  WireReader packed;
  pb_wire_type_t type;
  bool single;
  uint64_t bits;
} WireNumbers;

WireNumbers wire_numbers(const WireField *field, pb_wire_type_t type, const uint8_t **fault);
bool wire_next_number(WireNumbers *numbers, uint64_t *bits);

float wire_float(uint64_t bits);

void wire_put_integer(Text *out, uint32_t number, int64_t value);
void wire_put_float(Text *out, uint32_t number, float value);
void wire_put_string(Text *out, uint32_t number, const char *string);
void wire_put_message(Text *out, uint32_t number, const Text *message);
// What precedes `length` bytes that the caller writes itself.
void wire_put_header(Text *out, uint32_t number, size_t length);
