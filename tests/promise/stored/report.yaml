schema: 1
net: classifier
settings: {batch: 4, width: 8}
inputs:
- {name: image, dtype: f32, shape: [4, 3, 8, 8]}
outputs:
- {name: head, dtype: f32, shape: [4, 5]}
total:
  params: 1469
  buffers: 32
  macs: 205312
  flops: 426596
  masked_macs: 0
  activations: 4116
  bytes_read: 76660
  bytes_written: 59472
  weight_bytes: 6004
  state_bytes: 0
  peak_memory: 24576
  active_params: 1469
  trainable_params: 1469
  state_bytes_per_token: 0
ops:
- {name: stem.conv, op: conv2d, inputs: [[4, 3, 8, 8]], shape: [4, 8, 8, 8], params: 216, macs: 55296, flops: 110592, activations: 2048, bytes_read: 3936, bytes_written: 8192, weight_bytes: 864, live_bytes: 11264}
- {name: stem.bn, op: batch_norm, inputs: [[4, 8, 8, 8]], shape: [4, 8, 8, 8], params: 16, buffers: 16, macs: 0, flops: 4136, activations: 0, bytes_read: 8320, bytes_written: 8192, weight_bytes: 128, live_bytes: 16384}
- {name: stem.relu_0, op: relu, inputs: [[4, 8, 8, 8]], shape: [4, 8, 8, 8], params: 0, macs: 0, flops: 2048, activations: 0, bytes_read: 8192, bytes_written: 8192, live_bytes: 16384}
- {name: body.conv, op: conv2d, inputs: [[4, 8, 8, 8]], shape: [4, 8, 8, 8], params: 576, macs: 147456, flops: 294912, activations: 2048, bytes_read: 10496, bytes_written: 8192, weight_bytes: 2304, live_bytes: 16384}
- {name: body.bn, op: batch_norm, inputs: [[4, 8, 8, 8]], shape: [4, 8, 8, 8], params: 16, buffers: 16, macs: 0, flops: 4136, activations: 0, bytes_read: 8320, bytes_written: 8192, weight_bytes: 128, live_bytes: 24576}
- {name: body.relu_0, op: relu, inputs: [[4, 8, 8, 8]], shape: [4, 8, 8, 8], params: 0, macs: 0, flops: 2048, activations: 0, bytes_read: 8192, bytes_written: 8192, live_bytes: 24576}
- {name: add_0, op: add, inputs: [[4, 8, 8, 8], [4, 8, 8, 8]], shape: [4, 8, 8, 8], params: 0, macs: 0, flops: 2048, activations: 0, bytes_read: 16384, bytes_written: 8192, live_bytes: 24576}
- {name: max_pool2d_0, op: max_pool2d, inputs: [[4, 8, 8, 8]], shape: [4, 8, 4, 4], params: 0, macs: 0, flops: 1536, activations: 0, bytes_read: 8192, bytes_written: 2048, live_bytes: 10240}
- {name: flatten_0, op: flatten, inputs: [[4, 8, 4, 4]], shape: [4, 128], params: 0, macs: 0, flops: 0, activations: 0, bytes_read: 0, bytes_written: 0, live_bytes: 2048}
- {name: head, op: linear, inputs: [[4, 128]], shape: [4, 5], params: 645, macs: 2560, flops: 5140, activations: 20, bytes_read: 4628, bytes_written: 80, weight_bytes: 2580, live_bytes: 2128}
by_op:
  conv2d: {calls: 2, params: 792, macs: 202752, flops: 405504, activations: 4096, bytes_read: 14432, bytes_written: 16384, weight_bytes: 3168}
  batch_norm: {calls: 2, params: 32, buffers: 32, macs: 0, flops: 8272, activations: 0, bytes_read: 16640, bytes_written: 16384, weight_bytes: 256}
  relu: {calls: 2, params: 0, macs: 0, flops: 4096, activations: 0, bytes_read: 16384, bytes_written: 16384}
  add: {calls: 1, params: 0, macs: 0, flops: 2048, activations: 0, bytes_read: 16384, bytes_written: 8192}
  max_pool2d: {calls: 1, params: 0, macs: 0, flops: 1536, activations: 0, bytes_read: 8192, bytes_written: 2048}
  flatten: {calls: 1, params: 0, macs: 0, flops: 0, activations: 0, bytes_read: 0, bytes_written: 0}
  linear: {calls: 1, params: 645, macs: 2560, flops: 5140, activations: 20, bytes_read: 4628, bytes_written: 80, weight_bytes: 2580}
by_module:
  stem: {calls: 3, params: 232, buffers: 16, macs: 55296, flops: 116776, activations: 2048, bytes_read: 20448, bytes_written: 24576, weight_bytes: 992}
  body: {calls: 3, params: 592, buffers: 16, macs: 147456, flops: 301096, activations: 2048, bytes_read: 27008, bytes_written: 24576, weight_bytes: 2432}
uncounted: []
peak:
  op: body.bn
  tensors:
  - {name: stem.relu_0, dtype: f32, shape: [4, 8, 8, 8], bytes: 8192}
  - {name: body.conv, dtype: f32, shape: [4, 8, 8, 8], bytes: 8192}
  - {name: body.bn, dtype: f32, shape: [4, 8, 8, 8], bytes: 8192}
