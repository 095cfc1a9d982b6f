// What the readers of tensor files share.
#pragma once

#include "formats/tensor_file.h"

typedef struct {
  Arena *arena;
  Diags *diags;
  const Limits *limits;
  Span place;
} FileReader;

FileReader file_reader_new(Arena *arena, const char *path, Diags *diags, const Limits *limits);
// The same reader, with its errors about one tensor of the file.
FileReader file_reader_for(const FileReader *reader, const char *tensor_name);

// For a type that netc has no row for, so that such a tensor does no harm while it is unused.
// `bytes` is 0 if the file does not say.
Type type_unknown(Arena *arena, const char *name, Shape shape, int64_t bytes);

// Little-endian.
uint64_t read_unsigned(const uint8_t *bytes, int width);

// Checks that `available` is exactly what the type takes.
bool check_stored_size(const FileReader *reader, Type type, uint64_t available);

// An .npy file's header, and from it how long the file must be.
typedef struct {
  Type type;
  bool big_endian, fortran_order;
  size_t data_offset;
} NpyHeader;

// `bytes` need hold only the header.
bool npy_parse_header(const FileReader *reader, Bytes bytes, NpyHeader *header);
// `data` has the size that the header asks for.
Tensor npy_tensor(Arena *arena, const NpyHeader *header, const uint8_t *data);
