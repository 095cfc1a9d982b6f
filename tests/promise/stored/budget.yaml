macs: 210K
flops: 1e6
weight_bytes: 6 KiB
peak_memory: "25,000"
stem:
  params: 232
