// Seeds: tests/fuzz/seeds/described*.json
#include "tests/fuzz/models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz_model_text(described_load, data, size);
}
