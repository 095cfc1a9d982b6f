schema: 1
name: board
title: A board
peak:
  f32: 1.5 GFLOP/s
  i8: 12 GOPS
bandwidth: 800 MB/s
memory: 512 KiB
