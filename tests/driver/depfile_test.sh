#!/bin/bash
# GNU make must read a depfile as netc meant it, whatever the names hold.
set -euo pipefail
unset MAKEFLAGS MAKELEVEL

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# `make -q` gives 0 if the target is up to date, 1 if it is stale, and 2 after an error.
expect() {
  local status=0
  make -q || status=$?
  [ $status = "$1" ] || { echo "with '$c', make gives $status $2" && cat rules && exit 1; }
}

for c in '=' ';' '|' '%' '*' '?' '[x]' ' ' '#' ':' '$' '&' '(x)'; do
  rm -f ./*
  model=m${c}m.net part=p${c}p.net
  echo 'width = 3' >"$part"
  printf "import '%s'\nnet m(x: f32[2]) { return linear(x, width) }" "$part" >"$model"
  "$NETC" "$model" -o out.yaml -MF rules
  printf 'out.yaml:\n\ttrue\ninclude rules\n' >Makefile
  touch -d 2001-01-01 "$model" "$part"
  touch -d 2002-01-01 out.yaml
  touch mxm.net pxp.net # A name that is taken for a pattern would match these.
  expect 0 'when nothing has changed'
  for file in "$model" "$part"; do
    touch "$file"
    expect 1 "after a change to $file"
    touch -d 2001-01-01 "$file"
  done
  rm "$part"
  expect 1 'when the import is gone'
done
