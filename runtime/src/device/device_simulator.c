// The device operations on the simulator. Work runs at once, unless its stream is being captured.
#include "device/device_table.h"
#include "device/simulator.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ALLOCATION_ALIGNMENT = 256 };

// A launch if it has an entry, else a copy if it has a source, else a fill.
typedef struct Command Command;
struct Command {
  Command *next;
  const SimEntry *entry;
  SimLaunch launch;
  void *to;
  const void *from;
  size_t bytes;
  uint8_t byte;
  SimRegion regions[]; // And after them the launch's parameters.
};

typedef struct {
  Command *first, *last;
} Stream;

struct DeviceEvent {
  uint64_t instructions;
};

static tilecast_status run(Device *device, const Command *command) {
  if (command->entry) return simulator_run(device->info.simulator, command->entry, command->launch);
  if (command->from)
    memmove(command->to, command->from, command->bytes);
  else
    memset(command->to, command->byte, command->bytes);
  return TILECAST_OK;
}

static tilecast_status append(Stream *stream, const Command *command) {
  const SimLaunch *launch = &command->launch;
  size_t region_bytes = launch->region_count * sizeof(SimRegion);
  Command *kept = malloc(sizeof *kept + region_bytes + launch->parameter_bytes);
  if (!kept) return REFUSE_NO_MEMORY();
  *kept = *command;
  if (command->entry) {
    kept->launch.regions = memcpy(kept->regions, launch->regions, region_bytes);
    kept->launch.parameters = memcpy(kept->regions + launch->region_count, launch->parameters, launch->parameter_bytes);
  }
  *(stream->last ? &stream->last->next : &stream->first) = kept;
  stream->last = kept;
  return TILECAST_OK;
}

static tilecast_status record_launch(void *stream, const SimEntry *entry, const SimLaunch *launch) {
  return append(stream, &(Command){.entry = entry, .launch = *launch});
}

static tilecast_status queue(Device *device, const Command *command, void *stream) {
  return stream && stream == device->info.simulator->capturing ? append(stream, command) : run(device, command);
}

static void close_device(Device *device) {
  tilecast_simulator_destroy(device->info.simulator);
  free(device);
}

static tilecast_status nothing_to_do(Device *device) {
  (void)device;
  return TILECAST_OK;
}

static tilecast_status allocate(Device *device, size_t bytes, void **memory) {
  (void)device;
  if (posix_memalign(memory, ALLOCATION_ALIGNMENT, bytes) == 0) return TILECAST_OK;
  *memory = NULL;
  return REFUSE(TILECAST_ERROR_MEMORY, "the host has no room for %zu more bytes; use smaller shapes", bytes);
}

static void release(Device *device, void *memory) {
  (void)device;
  free(memory);
}

static tilecast_status free_bytes(Device *device, size_t *bytes) {
  (void)device;
  *bytes = (size_t)sysconf(_SC_AVPHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  return TILECAST_OK;
}

static tilecast_status copy(Device *device, void *to, const void *from, size_t bytes, void *stream) {
  return queue(device, &(Command){.to = to, .from = from, .bytes = bytes}, stream);
}

static tilecast_status fill(Device *device, void *to, uint8_t byte, size_t bytes, void *stream) {
  return queue(device, &(Command){.to = to, .bytes = bytes, .byte = byte}, stream);
}

static tilecast_status stream_create(Device *device, void **stream) {
  (void)device;
  return (*stream = calloc(1, sizeof(Stream))) ? TILECAST_OK : REFUSE_NO_MEMORY();
}

static void graph_destroy(Device *device, void *recording) {
  (void)device;
  for (Command *command = recording, *next; command; command = next) {
    next = command->next;
    free(command);
  }
}

static void stream_destroy(Device *device, void *stream) {
  if (device->info.simulator->capturing == stream) device->info.simulator->capturing = NULL;
  graph_destroy(device, ((Stream *)stream)->first);
  free(stream);
}

static tilecast_status stream_idle(Device *device, void *stream, bool *idle) {
  (void)device;
  (void)stream;
  *idle = true;
  return TILECAST_OK;
}

static tilecast_status event_create(Device *device, DeviceEvent **event) {
  (void)device;
  return (*event = calloc(1, sizeof **event)) ? TILECAST_OK : REFUSE_NO_MEMORY();
}

static void event_destroy(Device *device, DeviceEvent *event) {
  release(device, event);
}

static tilecast_status event_record(Device *device, DeviceEvent *event, void *stream) {
  (void)stream;
  event->instructions = device->info.simulator->instructions;
  return TILECAST_OK;
}

static tilecast_status event_elapsed(Device *device, DeviceEvent *start, DeviceEvent *end, double *time) {
  (void)device;
  *time = (double)(end->instructions - start->instructions);
  return TILECAST_OK;
}

static tilecast_status capture_begin(Device *device, void *stream) {
  void *none = NULL;
  if (atomic_compare_exchange_strong(&device->info.simulator->capturing, &none, stream)) return TILECAST_OK;
  return REFUSE(TILECAST_ERROR_DRIVER, "the simulator captures one stream at a time");
}

static tilecast_status capture_end(Device *device, void *stream, DeviceGraph *graph) {
  if (!stream || device->info.simulator->capturing != stream)
    return REFUSE(TILECAST_ERROR_DRIVER, "the stream is not being captured");
  Stream *captured = stream;
  graph->recording = captured->first;
  for (const Command *command = captured->first; command; command = command->next)
    ++*(command->entry ? &graph->kernels : &graph->others);
  *captured = (Stream){0};
  device->info.simulator->capturing = NULL;
  return TILECAST_OK;
}

static tilecast_status graph_launch(Device *device, DeviceGraph *graph, void *stream) {
  (void)stream;
  for (const Command *command = graph->recording; command; command = command->next)
    TRY(run(device, command));
  return TILECAST_OK;
}

static const DeviceTable TABLE = {close_device,  nothing_to_do, allocate,      release,       free_bytes,
                                  copy,          fill,          nothing_to_do, stream_create, stream_destroy,
                                  stream_idle,   event_create,  event_destroy, event_record,  event_elapsed,
                                  capture_begin, capture_end,   graph_launch,  graph_destroy};

tilecast_status device_open_simulator(const tilecast_simulator_options *options, Device **device) {
  tilecast_simulator *simulator;
  *device = NULL;
  TRY(tilecast_simulator_create(options, &simulator));
  simulator->record = record_launch;
  Gpu gpu;
  simulator->driver.describe(&simulator->driver, &gpu);
  *device = malloc(sizeof **device);
  if (!*device) {
    tilecast_simulator_destroy(simulator);
    return REFUSE_NO_MEMORY();
  }
  **device = (Device){
      &TABLE,
      {SIMULATOR_NAME, 0, gpu.capability, gpu.multiprocessors, (size_t)gpu.shared_limit, gpu.location, simulator}};
  return TILECAST_OK;
}
