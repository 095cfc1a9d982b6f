// Decoders of GGUF's block formats, for the table in ir/storage.c. Each turns one block into its
// numbers.
#pragma once

#include <stdint.h>

typedef void DecodeBlock(const uint8_t *block, float *numbers);

// Blocks of 32 elements.
DecodeBlock decode_q8_0, decode_q4_0, decode_q4_1, decode_q5_0, decode_q5_1, decode_mxfp4;
// Blocks of 256 elements, in groups with scales of their own.
DecodeBlock decode_q2_k, decode_q3_k, decode_q4_k, decode_q5_k, decode_q6_k;
