// Mutates one field of a protobuf message, at any depth, and keeps the lengths around it right.
// Changing bytes at random would hardly ever add an axis or an input and leave the file readable.
#pragma once

#include "frontend/onnx/file/wire.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

typedef struct {
  WireField field;
  Bytes whole;
} StoredField;

typedef LIST(StoredField) StoredFields;

// Empty unless the bytes are a message.
static inline StoredFields split_fields(Arena *arena, Bytes message) {
  const uint8_t *fault = NULL, *start = message.data;
  WireReader reader = wire_open(message, &fault);
  StoredFields fields = {0};
  for (WireField field; wire_next(&reader, &field);) {
    const uint8_t *end = reader.end - reader.stream.bytes_left;
    list_push(arena, &fields, (StoredField){field, {start, (size_t)(end - start)}});
    start = end;
  }
  return fault ? (StoredFields){0} : fields;
}

static inline int64_t awkward_integer(unsigned *seed) {
  static const int64_t extremes[] = {INT64_MIN, INT32_MIN, 255,       65536,
                                     INT32_MAX, 1LL << 32, 1LL << 62, INT64_MAX};
  return rand_r(seed) % 4 ? rand_r(seed) % 30 - 5 : extremes[rand_r(seed) % COUNT_OF(extremes)];
}

static inline bool mutate_message(Bytes message, unsigned *seed, Text *out);

static inline void mutate_payload(const WireField *field, unsigned *seed, Text *out) {
  enum { GROWTH = 16 };
  Text payload = text_new(out->arena);
  if (!mutate_message(field->bytes, seed, &payload)) {
    size_t size = field->bytes.size;
    uint8_t *bytes = NEW_ARRAY(out->arena, uint8_t, size + GROWTH);
    memcpy(bytes, field->bytes.data, size);
    text_add_bytes(&payload, bytes, LLVMFuzzerMutate(bytes, size, size + GROWTH));
  }
  wire_put_message(out, field->number, &payload);
}

static inline void mutate_field(const StoredField *stored, unsigned *seed, Text *out) {
  enum { DROP, REPEAT, CHOICES = 10 };
  int choice = rand_r(seed) % CHOICES;
  if (choice == DROP) {
    return;
  }
  if (choice == REPEAT) {
    text_add_bytes(out, stored->whole.data, stored->whole.size);
    text_add_bytes(out, stored->whole.data, stored->whole.size);
  } else if (stored->field.type == PB_WT_STRING) {
    mutate_payload(&stored->field, seed, out);
  } else if (stored->field.type == PB_WT_32BIT) {
    wire_put_float(out, stored->field.number, (float)awkward_integer(seed) / 2);
  } else {
    wire_put_integer(out, stored->field.number, awkward_integer(seed));
  }
}

// False if the bytes are no message. A field is chosen in proportion to its size.
static inline bool mutate_message(Bytes message, unsigned *seed, Text *out) {
  StoredFields fields = split_fields(out->arena, message);
  const uint8_t *chosen = fields.count ? message.data + (size_t)rand_r(seed) % message.size : NULL;
  for (int i = 0; i < fields.count; i++) {
    Bytes whole = fields.items[i].whole;
    if (whole.data <= chosen && chosen < whole.data + whole.size) {
      mutate_field(&fields.items[i], seed, out);
    } else {
      text_add_bytes(out, whole.data, whole.size);
    }
  }
  return fields.count > 0;
}

static inline size_t mutate_protobuf(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  enum { ONE_PLAIN_MUTATION_IN = 4 };
  Arena *arena = arena_new();
  Text mutant = text_new(arena);
  if (rand_r(&seed) % ONE_PLAIN_MUTATION_IN &&
      mutate_message((Bytes){data, size}, &seed, &mutant) && mutant.length <= max_size) {
    size = mutant.length;
    memcpy(data, mutant.bytes, size);
  } else {
    size = LLVMFuzzerMutate(data, size, max_size);
  }
  arena_free(arena);
  return size;
}
