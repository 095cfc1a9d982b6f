#!/bin/bash
# Holds each prototype and constant of runtime/cuda/driver.h to NVIDIA's own cuda.h.
set -euo pipefail
header=${CUDA_HOME:-/usr/local/cuda}/include/cuda.h
if [ ! -f "$header" ]; then
  echo "there is no $header"
  exit 77
fi

# cuda.h maps a name to its newest version. Its internal mode declares every version by its own name.
check() {
  ${CC:-cc} -fsyntax-only -I. -D__CUDA_API_VERSION_INTERNAL -include "$header" -x c - <<C
#include "runtime/cuda/driver.h"
#define SAME_CALL(symbol, ...) \
  _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), CUresult(__VA_ARGS__)), #symbol);
#define SAME_VALUE(name, value) _Static_assert(name == value, #name);
$1
C
}

check 'CUDA_CALLS(SAME_CALL) CUDA_CONSTANTS(SAME_VALUE)
       _Static_assert(sizeof(CUdeviceptr_v2) == sizeof(long long) && sizeof(CUdevice) == sizeof(int), "");'
if check 'SAME_CALL(cuMemFree_v2, unsigned address)' 2>/dev/null; then
  echo 'a wrong prototype passes'
  exit 1
fi
