// What it costs a core to fetch floats that are not in its own caches.
#include "plan/cpu/contraction/algorithms.h"

#include <math.h>

// How much of the shorter of multiplying and streaming the longer fails to hide, and what it costs
// to pack or spread a filter, as a multiple of streaming it.
#define UNHIDDEN_SHARE 0.25
#define PACKING_STREAMS 1.5

// A few cores together use up the bandwidth of memory; larger machines have more of it.
static double streaming_cycles(const Cpu *cpu, double floats) {
  double bytes_per_cycle = fmin(4, 6 / sqrt(cpu->threads));
  return floats * sizeof(float) / bytes_per_cycle;
}

double packing_cycles(const Cpu *cpu, double floats) {
  return PACKING_STREAMS * streaming_cycles(cpu, floats);
}

double cycles_while_streaming(const Cpu *cpu, double cycles, double floats) {
  double streaming = streaming_cycles(cpu, floats);
  return fmax(cycles, streaming) + UNHIDDEN_SHARE * fmin(cycles, streaming);
}

// A thread that takes rows streams all of b. One that takes columns streams only its part, but the
// steps before and after it go by rows, so most of a comes from other cores and most of its results
// go to them. That is as slow as memory, and no arithmetic hides it.
bool threads_prefer_rows(const Cpu *cpu, ProductTraffic traffic) {
  double threads = cpu->threads, cycles = traffic.cycles / threads;
  double exchanged = (traffic.a + traffic.result / threads) * (threads - 1) / threads;
  return cycles_while_streaming(cpu, cycles, traffic.b) <=
         cycles_while_streaming(cpu, cycles, traffic.b / threads) +
             streaming_cycles(cpu, exchanged);
}
