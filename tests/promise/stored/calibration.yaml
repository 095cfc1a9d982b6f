schema: 1
name: sapphirerapids
title: "a calibrated sapphirerapids"
peak:
  f32: "284.2 GFLOP/s"
bandwidth: "18.37 GB/s"
memory: "23.75 GiB"
calibration:
  lanes: 16
  registers: 32
  fma: true
  l1: "48 KiB"
  l2: "2 MiB"
  l3: "300 MiB"
  prices:
  - threads: 1
    peak: "147.2 GFLOP/s"
    bandwidth: "8.791 GB/s"
    kernels:
      map: {call: "459.2 ns", flop: "22.44 ps", elementwise: "63.07 ps", near_byte: "18.87 ps", far_byte: "359.7 ps"}
      copy: {call: "348.7 ns", flop: "7.474 ps", elementwise: "13.59 ps", near_byte: "71.43 ps", far_byte: "113.7 ps"}
      convolution: {call: "1.081 us", flop: "9.511 ps", elementwise: "29.18 ps", near_byte: "48.46 ps", far_byte: "135.7 ps"}
      winograd: {call: "1.084 us", flop: "13.65 ps", elementwise: "29.85 ps", near_byte: "24.54 ps", far_byte: "0 ps"}
      pad: {call: "702.1 ns", flop: "7.474 ps", elementwise: "13.59 ps", near_byte: "57.11 ps", far_byte: "113.7 ps"}
      reduce: {call: "361.3 ns", flop: "16.14 ps", elementwise: "29.67 ps", near_byte: "27.08 ps", far_byte: "157.9 ps"}
      depthwise: {call: "1.633 us", flop: "14.31 ps", elementwise: "28.95 ps", near_byte: "21.98 ps", far_byte: "114.2 ps"}
      chain: {call: "1.014 us", flop: "13.2 ps", elementwise: "26.92 ps", near_byte: "21.57 ps", far_byte: "113.7 ps"}
      strassen: {call: "1.012 us", flop: "13.7 ps", elementwise: "27.23 ps", near_byte: "7.36 ps", far_byte: "119.3 ps"}
      product: {call: "1.938 us", flop: "11.2 ps", elementwise: "18.31 ps", near_byte: "59.63 ps", far_byte: "122.5 ps"}
      attention: {call: "1.366 us", flop: "20.99 ps", elementwise: "5.614 ps", near_byte: "45.01 ps", far_byte: "94.43 ps"}
  - threads: 2
    peak: "284.2 GFLOP/s"
    bandwidth: "18.37 GB/s"
    kernels:
      map: {call: "387.1 ns", flop: "7.202 ps", elementwise: "15.98 ps", near_byte: "26.61 ps", far_byte: "142.6 ps"}
      copy: {call: "355.5 ns", flop: "3.871 ps", elementwise: "7.038 ps", near_byte: "54.88 ps", far_byte: "54.43 ps"}
      convolution: {call: "725.9 ns", flop: "5.825 ps", elementwise: "1.369 ps", near_byte: "44.03 ps", far_byte: "127.8 ps"}
      winograd: {call: "1.218 us", flop: "7.51 ps", elementwise: "15.66 ps", near_byte: "17.51 ps", far_byte: "0 ps"}
      pad: {call: "2.112 us", flop: "3.871 ps", elementwise: "7.038 ps", near_byte: "28.23 ps", far_byte: "54.43 ps"}
      reduce: {call: "526.7 ns", flop: "15.15 ps", elementwise: "0 ps", near_byte: "23.56 ps", far_byte: "81.45 ps"}
      spread: {call: "1.317 us", flop: "6.46 ps", elementwise: "7.038 ps", near_byte: "43.14 ps", far_byte: "54.43 ps"}
      depthwise: {call: "2.061 us", flop: "7.268 ps", elementwise: "14.11 ps", near_byte: "20.75 ps", far_byte: "54.36 ps"}
      chain: {call: "1.049 us", flop: "6.539 ps", elementwise: "13.28 ps", near_byte: "9.598 ps", far_byte: "54.43 ps"}
      strassen: {call: "999.3 ns", flop: "8.171 ps", elementwise: "8.383 ps", near_byte: "11.17 ps", far_byte: "0 ps"}
      product: {call: "2.554 us", flop: "6.048 ps", elementwise: "6.638 ps", near_byte: "19.76 ps", far_byte: "64.63 ps"}
      attention: {call: "1.798 us", flop: "8.705 ps", elementwise: "0.7255 ps", near_byte: "26.23 ps", far_byte: "44.13 ps"}
