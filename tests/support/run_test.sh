#!/bin/bash
# tests/run must tell passes, failures and skips apart, in scripts and in cmocka programs.
set -euo pipefail
run=$PWD/tests/run
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

script() {
  printf '#!/bin/sh\n%s\n' "$2" >"$1"
  chmod +x "$1"
}
script passes 'exit 0'
script fails 'exit 1'
script skips 'echo there is no moon; exit 77'
script fails_77_cases 'echo "[  FAILED  ] a"; exit 77'

cc -x c - -lcmocka -o program <<'C'
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void adds(void **state) { assert_null(*state); }
static void flies(void **state) { print_message("there are no wings\n"); skip(); }
int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(flies), cmocka_unit_test(adds)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
C

# Usage: expect STATUS LINE TEST...
expect() {
  local status=0
  "$run" "${@:3}" >output || status=$?
  if [ $status -ne "$1" ] || ! grep -qxF "$2" output; then
    cat output
    echo "expected status $1, not $status, and the line: $2"
    exit 1
  fi
}
expect 0 '2 passed, 0 failed, 2 skipped' ./passes ./skips ./program
expect 0 'skip  ./skips: there is no moon' ./skips
expect 0 'skip  ./program, flies: there are no wings' ./program
expect 1 '1 passed, 2 failed, 1 skipped' ./passes ./fails ./fails_77_cases ./skips
NETC_REQUIRED_TESTS='./skips ./program' expect 1 '1 passed, 2 failed, 0 skipped' ./passes ./skips ./program
expect 1 '0 passed, 0 failed, 0 skipped'
