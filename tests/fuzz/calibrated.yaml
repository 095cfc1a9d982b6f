schema: 1
peak: {f32: 100 GFLOP/s}
bandwidth: 10 GB/s
memory: 8 GiB
calibration:
  lanes: 8
  registers: 16
  fma: true
  l1: 32 KiB
  l2: 512 KiB
  l3: 32 MiB
  prices:
  - threads: 1
    peak: 100 GFLOP/s
    bandwidth: 10 GB/s
    probe: 95 GFLOP/s
    drift_percent: 2.5
    repeats: 1
    kernels:
      product: {call: 600 ns, flop: 11 ps, elementwise: 16 ps, near_byte: 20 ps, far_byte: 60 ps}
