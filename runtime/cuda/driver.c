#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#define CUDA_SYMBOL(symbol, ...) {#symbol, offsetof(Driver, symbol)},
static const struct {
  const char *name;
  size_t offset;
} symbols[] = {CUDA_CALLS(CUDA_SYMBOL)};

bool driver_check(const Driver *driver, CUresult result, const char *action, Diags *diags) {
  const char *reason = NULL;
  switch (result) {
  case CUDA_SUCCESS:
    return true;
  case CUDA_ERROR_NO_DEVICE:
    return diag_fail(diags, NOWHERE,
                     "NVIDIA's driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES");
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return diag_fail(diags, NOWHERE,
                     "NVIDIA's driver is too old for this LLVM's PTX: update the driver");
  default:
    driver->cuGetErrorString(result, &reason);
    return diag_fail(diags, NOWHERE, "cannot %s: %s (CUDA error %u)", action,
                     reason ? reason : "unknown error", result);
  }
}

bool driver_load(Driver *driver, Diags *diags) {
  // It is never closed, because it leaves threads running.
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    return diag_fail(diags, NOWHERE,
                     "--target cuda needs NVIDIA's driver: install it, or run on the CPU (%s)",
                     dlerror());
  }
  for (int i = 0; i < COUNT_OF(symbols); i++) {
    void **function = (void **)((char *)driver + symbols[i].offset);
    *function = dlsym(library, symbols[i].name);
    if (!*function) {
      return diag_fail(diags, NOWHERE, "NVIDIA's driver is too old to have %s: update the driver",
                       symbols[i].name);
    }
  }
  return driver_check(driver, driver->cuInit(0), "start NVIDIA's driver", diags);
}
