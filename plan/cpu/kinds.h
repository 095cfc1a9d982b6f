// The kernels of KERNEL_FUSED, each with the header of its spec.
#pragma once

typedef enum {
  FUSED_NEST,      // nest.h
  FUSED_ATTENTION, // attention.h
} FusedKind;
