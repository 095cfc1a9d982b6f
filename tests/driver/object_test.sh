#!/bin/bash
# An emitted object links with a plain C compiler and computes the model. A netc without its
# plug-in or LLVM still counts, and says what running needs.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cat >model.net <<'NET'
net n(x: f32[2, 3], ids: i64[1]) {
  w = weight([5, 3], init="ones") as w
  return y=linear(x, 5, bias=false, weight=w * 2), row=index_select(x, 0, ids)
}
NET
cat >main.c <<'C'
#include "my-model.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  float x[MY_MODEL_IN_X_COUNT] = {1, 2, 3, 4, 5, 6};
  float y[MY_MODEL_OUT_Y_COUNT], row[MY_MODEL_OUT_ROW_COUNT];
  char *workspace = malloc(MY_MODEL_WORKSPACE_BYTES + 1);
  int64_t good = 1, bad = 2;
  int faulted = my_model_run(x, &bad, y, row, workspace + 1);
  int status = my_model_run(x, &good, y, row, workspace + 1);
  printf("%d %d %g %g %g\n", faulted, status, y[0], y[9], row[2]);
  free(workspace);
}
C
"$NETC" --emit obj model.net -o my-model.o
cc -std=c99 -Wall -Werror main.c my-model.o -lm -o main
test "$(./main)" = "1 0 12 30 6"

# State goes in and out only on request. The window holds 3 positions, so 2 go round.
cat >state.net <<'NET'
net n(x: f32[1, 1]) {
  total = state("total", [1, 1])
  return y=keep(total, total + x) * 100 + sum(kv_cache(x, 9, 3) as last, 0)
}
NET
cat >main.c <<'C'
#include "state.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  float total[STATE_IN_TOTAL_COUNT] = {0}, last[STATE_OUT_NEXT_LAST_CACHE_COUNT] = {0}, y;
  void *workspace = malloc(STATE_WORKSPACE_BYTES);
  for (float x = 1; x <= 4; x++) {
    state_run(&x, total, last, &y, total, last, workspace);
    printf("%g ", y);
  }
  free(workspace);
}
C
"$NETC" --emit obj state.net -o state.o 2>messages
grep -q "'total' and the other caches and states are constants" messages
test "$(grep -c '_COUNT' state.h)" = 2
"$NETC" --emit obj state.net --state-io -o state.o 2>messages
test ! -s messages
cc -std=c99 -Wall -Werror main.c state.o -lm -o main
test "$(./main)" = "101 303 606 1009 "

# Loops in both directions give what the reference gives, which has them written out.
cat >loops.net <<'NET'
net n(x: f32[1]) {
  steps = sin(cast(reshape(arange(30), [2, 5, 3]), "f32")) + x * 0
  return y=lstm(steps, 4, num_layers=2, bidirectional=true)
}
NET
cat >main.c <<'C'
#include "loops.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  float x = 0, y[LOOPS_OUT_Y_COUNT], expected[LOOPS_OUT_Y_COUNT];
  int wrong = loops_run(&x, y, malloc(LOOPS_WORKSPACE_BYTES));
  wrong |= fread(expected, sizeof expected, 1, stdin) != 1;
  for (int i = 0; i < LOOPS_OUT_Y_COUNT; i++) {
    wrong |= !(fabs(y[i] - expected[i]) < 1e-6) || y[i] == 0;
  }
  return wrong;
}
C
"$NETC" --emit obj loops.net -o loops.o
"$NETC" --run --plain loops.net --output expected.npy >/dev/null
cc -std=c99 -Wall -Werror main.c loops.o -lm -o main
tail -c $((2 * 5 * 8 * 4)) expected.npy | ./main

mkdir bin
cp "$NETC" bin/netc
bin/netc --cost model.net >/dev/null
status=0
bin/netc --time model.net 2>messages || status=$?
test "$status" = 1
grep -q 'apt install llvm' messages

# A plug-in whose LLVM has been removed.
mkdir -p lib/netc
echo 'int nothing;' >empty.c
cc -shared -fPIC empty.c -o libLLVM-99.so
cc -shared -fPIC empty.c -L. -Wl,--no-as-needed -lLLVM-99 -o lib/netc/netc-llvm.so
rm libLLVM-99.so
status=0
bin/netc --run model.net 2>messages || status=$?
test "$status" = 1
grep -q 'apt install libllvm99' messages
