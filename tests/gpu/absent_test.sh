#!/bin/bash
# Without a driver, or with one that shows no GPU, --target cuda is one line and status 1.
set -uo pipefail
messages=$(CUDA_VISIBLE_DEVICES='' "$NETC" --run --target cuda - <<<'net n(x: f32[2]) { return relu(x) }' 2>&1)
status=$?
echo "$messages"
[ "$status" -eq 1 ] && [ "$(wc -l <<<"$messages")" -eq 1 ] && grep -q "error: .*NVIDIA's driver" <<<"$messages"
