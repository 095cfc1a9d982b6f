#!/bin/bash
# A mapped file that shrinks gives a message and status 1, not SIGBUS. netc maps one file and then
# waits for a pipe, whose writer cuts that file short first.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

echo 'net m(x: f32[4, 3]) { return linear(x, 3) }' >m.net
echo 'net data(x: f32[4, 3]) { return x=x + 1, labels=argmax(x, 1) }' >data.net
mkfifo pipe

train_with_labels_cut_to() {
  local status=0
  "$NETC" --run data.net --output x.npy --output labels.npy >/dev/null
  { truncate -s "$1" labels.npy && cat x.npy; } >pipe &
  "$NETC" --train m.net --labels labels.npy --data x=pipe 2>messages || status=$?
  cat messages
  [ $status = 1 ]
  grep -q 'labels.npy: error: this file shrank' messages
  wait
}

train_with_labels_cut_to 0
# Within the last page there is no signal, and the lost labels would be read as zeros.
train_with_labels_cut_to -8
