// A block is laid out as the struct above its decoder. Every product here is exact in f32, so the
// results are ggml's whether or not the compiler fuses a multiplication with an addition.
#include "ir/blocks.h"

#include "ir/tensor.h"

#include <math.h>

enum { SMALL = 32, LARGE = 256 };

typedef uint8_t Half[2];

static float half(const Half bytes) {
  return (float)element_as_real(DTYPE_F16, bytes, 0);
}

// Fields narrower than a byte are packed for vector units: `run` elements in a row take the lowest
// bits of `run` bytes, the next `run` elements take the bits above, and so on until these are full.
static inline int field(const uint8_t *bytes, int bits, int run, int index) {
  int layer = index / run, layers = 8 / bits;
  return bytes[layer / layers * run + index % run] >> layer % layers * bits & ((1 << bits) - 1);
}

typedef struct {
  Half scale;
  int8_t elements[SMALL];
} Q8_0;

void decode_q8_0(const uint8_t *block, float *numbers) {
  const Q8_0 *b = (const Q8_0 *)block;
  float scale = half(b->scale);
  for (int i = 0; i < SMALL; i++) {
    numbers[i] = scale * (float)b->elements[i];
  }
}

typedef struct {
  Half scale;
  uint8_t elements[16];
} Q4_0;

void decode_q4_0(const uint8_t *block, float *numbers) {
  const Q4_0 *b = (const Q4_0 *)block;
  float scale = half(b->scale);
  for (int i = 0; i < SMALL; i++) {
    numbers[i] = scale * (float)(field(b->elements, 4, 16, i) - 8);
  }
}

typedef struct {
  Half scale, least;
  uint8_t elements[16];
} Q4_1;

void decode_q4_1(const uint8_t *block, float *numbers) {
  const Q4_1 *b = (const Q4_1 *)block;
  float scale = half(b->scale), least = half(b->least);
  for (int i = 0; i < SMALL; i++) {
    numbers[i] = scale * (float)field(b->elements, 4, 16, i) + least;
  }
}

typedef struct {
  Half scale;
  uint8_t high[4], low[16];
} Q5_0;

void decode_q5_0(const uint8_t *block, float *numbers) {
  const Q5_0 *b = (const Q5_0 *)block;
  float scale = half(b->scale);
  for (int i = 0; i < SMALL; i++) {
    numbers[i] = scale * (float)(field(b->low, 4, 16, i) + 16 * field(b->high, 1, 1, i) - 16);
  }
}

typedef struct {
  Half scale, least;
  uint8_t high[4], low[16];
} Q5_1;

void decode_q5_1(const uint8_t *block, float *numbers) {
  const Q5_1 *b = (const Q5_1 *)block;
  float scale = half(b->scale), least = half(b->least);
  for (int i = 0; i < SMALL; i++) {
    numbers[i] = scale * (float)(field(b->low, 4, 16, i) + 16 * field(b->high, 1, 1, i)) + least;
  }
}

typedef struct {
  uint8_t exponent;
  uint8_t elements[16]; // E2M1 floats.
} Mxfp4;

// As in ggml, the exponent 255 is a number and not NaN. Halving the scale keeps it finite.
void decode_mxfp4(const uint8_t *block, float *numbers) {
  static const float doubled[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  const Mxfp4 *b = (const Mxfp4 *)block;
  float scale = ldexpf(1, b->exponent - 128);
  for (int i = 0; i < SMALL; i++) {
    numbers[i] = scale * doubled[field(b->elements, 4, 16, i)];
  }
}

typedef struct {
  uint8_t groups[16]; // The low nibble multiplies `scale`, and the high one `offset`.
  uint8_t elements[64];
  Half scale, offset;
} Q2K;

void decode_q2_k(const uint8_t *block, float *numbers) {
  const Q2K *b = (const Q2K *)block;
  float scale = half(b->scale), offset = half(b->offset);
  for (int i = 0; i < LARGE; i++) {
    int group = b->groups[i / 16];
    numbers[i] =
        scale * (float)((group & 15) * field(b->elements, 2, 32, i)) - offset * (float)(group >> 4);
  }
}

typedef struct {
  uint8_t high[32], low[64];
  uint8_t groups_low[8], groups_high[4];
  Half scale;
} Q3K;

void decode_q3_k(const uint8_t *block, float *numbers) {
  const Q3K *b = (const Q3K *)block;
  float scale = half(b->scale);
  for (int i = 0; i < LARGE; i++) {
    int group = field(b->groups_low, 4, 8, i / 16) + 16 * field(b->groups_high, 2, 4, i / 16) - 32;
    int element = field(b->low, 2, 32, i) + 4 * field(b->high, 1, 32, i) - 4;
    numbers[i] = scale * (float)group * (float)element;
  }
}

// What q4_k and q5_k start with. Each group of 32 has 6-bit factors for the scale and the offset.
// Those of the first four groups are the low bits of `scales` and `offsets`. The other four groups
// have their top two bits there, and their low four in `rest`.
typedef struct {
  Half scale, offset;
  uint8_t scales[4], offsets[4], rest[4];
} Groups;

static int group_factor(const Groups *groups, const uint8_t *first, int shift, int group) {
  return group < 4 ? first[group] & 63
                   : (first[group - 4] >> 6 << 4) + (groups->rest[group - 4] >> shift & 15);
}

// `high` is null if the elements have no fifth bit.
static void decode_groups(const Groups *groups, const uint8_t *low, const uint8_t *high,
                          float *numbers) {
  float block_scale = half(groups->scale), block_offset = half(groups->offset);
  for (int group = 0; group < LARGE / SMALL; group++) {
    float scale = block_scale * (float)group_factor(groups, groups->scales, 0, group);
    float offset = block_offset * (float)group_factor(groups, groups->offsets, 4, group);
    for (int i = group * SMALL; i < (group + 1) * SMALL; i++) {
      int element = field(low, 4, 32, i) + (high ? 16 * field(high, 1, 32, i) : 0);
      numbers[i] = scale * (float)element - offset;
    }
  }
}

typedef struct {
  Groups groups;
  uint8_t elements[128];
} Q4K;

void decode_q4_k(const uint8_t *block, float *numbers) {
  const Q4K *b = (const Q4K *)block;
  decode_groups(&b->groups, b->elements, NULL, numbers);
}

typedef struct {
  Groups groups;
  uint8_t high[32], low[128];
} Q5K;

void decode_q5_k(const uint8_t *block, float *numbers) {
  const Q5K *b = (const Q5K *)block;
  decode_groups(&b->groups, b->low, b->high, numbers);
}

typedef struct {
  uint8_t low[128], high[64];
  int8_t groups[16];
  Half scale;
} Q6K;

void decode_q6_k(const uint8_t *block, float *numbers) {
  const Q6K *b = (const Q6K *)block;
  float scale = half(b->scale);
  for (int i = 0; i < LARGE; i++) {
    int element = field(b->low, 4, 64, i) + 16 * field(b->high, 2, 32, i) - 32;
    int group = i / 16;
    numbers[i] = scale * (float)b->groups[group] * (float)element;
  }
}
