// Reads a ZIP archive that lies in memory.
#pragma once

#include "support/file.h"

enum { ZIP_STORED = 0, ZIP_DEFLATED = 8 };

typedef struct {
  const char *name;
  int method;
  uint64_t size;
  uint32_t checksum;
  Bytes packed; // Within the archive. Null if the member is damaged, or of another method.
} ZipMember;

typedef LIST(ZipMember) ZipMembers;

// False if the directory is damaged.
bool zip_list(Arena *arena, Bytes archive, ZipMembers *members);
// The member's first `most` bytes, or null if they are damaged. A stored member is not copied.
Bytes zip_unpack(Arena *arena, const ZipMember *member, uint64_t most);
// Whether these are all of the member's bytes, with the right checksum.
bool zip_verify(const ZipMember *member, Bytes unpacked);
