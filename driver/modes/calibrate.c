// `--calibrate`: times the steps of the nets in stdlib/calibration.net, on one thread and on all,
// fits each kernel's prices to them, and writes a device file.
#include "driver/running/profile.h"
#include "predict/device_file.h"
#include "support/embedded.h"
#include "support/machine.h"

#include <math.h>

// For the timed runs of all nets at all numbers of threads. Compiling takes about as long again.
static const double measuring_seconds = 10;

// Between them, these use every kernel on layers of every size.
static const Math measured_maths[] = {MATH_EXACT, MATH_FAST};

typedef struct {
  Session *session;
  const Source *source;
  StringList nets;
  int jobs, jobs_done;
} Calibration;

typedef LIST(Measurement) Measurements;

static bool time_steps(const Calibration *c, const Instance *instance, Probe *probe,
                       Timing *timing) {
  Diags *diags = c->session->diags;
  Completion first = {0};
  if (!executor_run_steps(instance->executor, 0, instance->plan->steps.count, &first, diags)) {
    return false;
  }
  int runs = (int)fmin(200, fmax(1, measuring_seconds / c->jobs / first.seconds));
  runs = c->session->options.runs > 0 ? (int)c->session->options.runs : runs;
  return timing_measure(c->session->arena, instance->executor, instance->plan, probe, runs, timing,
                        diags);
}

static bool measure_net(Calibration *c, const char *net, const Profile *profile, PriceList *prices,
                        Measurements *measurements) {
  Session *session = c->session;
  if (session->progress) {
    session->progress(session->progress_context, (double)c->jobs_done++ / c->jobs, "calibrating");
  }
  ModelRequest request = session_request(session);
  request.net = net;
  Program program;
  Instance instance;
  Timing timing;
  if (!session_program(session, net_load(&request, c->source), &program) ||
      !program_start(&program, profile->device, &target_cpu, EXECUTE_FAST, &instance) ||
      !time_steps(c, &instance, profile->probe, &timing)) {
    return false;
  }
  const Resources *amounts = plan_resources(instance.arena, instance.plan);
  for (int s = 0; s < instance.plan->steps.count; s++) {
    const char *kernel =
        string_format(session->arena, "%s", instance.plan->steps.items[s].kernel->name);
    list_push(session->arena, measurements,
              (Measurement){kernel, amounts[s], timing.step_seconds[s]});
  }
  prices->peak = fmax(prices->peak, timing.peak);
  arena_free(instance.arena);
  return true;
}

static bool measure_prices(Calibration *c, int threads, DeviceFile *file) {
  Session *session = c->session;
  Cpu cpu = file->cpu;
  cpu.threads = threads;
  Device *device = host_open(session->arena, &cpu, session->diags);
  Profile profile;
  if (!device || !profile_begin(session, device, &profile)) {
    return false;
  }
  if (profile.bandwidth == 0) {
    return diag_fail(session->diags, NOWHERE,
                     "there is too little memory to measure its bandwidth");
  }
  PriceList prices = {.threads = threads, .bandwidth = profile.bandwidth};
  Measurements measurements = {0};
  for (int i = 0; i < c->nets.count * COUNT_OF(measured_maths); i++) {
    device->cpu.math = measured_maths[i / c->nets.count];
    if (!measure_net(c, c->nets.items[i % c->nets.count], &profile, &prices, &measurements)) {
      return false;
    }
  }
  prices_fit(session->arena, measurements.items, measurements.count, &prices);
  list_push(session->arena, &file->price_lists, prices);
  file->name = device->name;
  file->peak[DTYPE_F32] = prices.peak;
  file->bandwidth = prices.bandwidth;
  return true;
}

Status mode_calibrate(Session *session) {
  Options *options = &session->options;
  const EmbeddedFile *nets = embedded_file("calibration.net");
  Calibration c = {.session = session,
                   .source = source_decode(session->arena, session->diags, nets->path,
                                           string_bytes(nets->text), ENCODING_UTF8)};
  DeviceFile file = {.memory = ceil((double)machine_memory_bytes() / 0x1p28) * 0x1p28};
  ModelRequest request = session_request(session);
  if (!session_cpu(session, &file.cpu) || !net_names(&request, c.source, &c.nets)) {
    return STATUS_BAD_INPUT;
  }
  bool one_thread_too = options->threads == 0 && file.cpu.threads > 1;
  c.jobs = c.nets.count * COUNT_OF(measured_maths) * (1 + one_thread_too);
  if ((one_thread_too && !measure_prices(&c, 1, &file)) ||
      !measure_prices(&c, file.cpu.threads, &file)) {
    return STATUS_BAD_INPUT;
  }
  file.title = string_format(session->arena, "a calibrated %s", file.name);
  device_describe(&file, session->report);
  if (session_format(session) != FORMAT_JSON) {
    options->format = "yaml";
  }
  return STATUS_OK;
}
