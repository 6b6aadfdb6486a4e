// Events and graphs, with which work on a GPU is timed. The simulator has neither: it counts instructions.
#include "device/device_state.h"

#include <stdlib.h>

struct DeviceGraph {
  void *executable;
  size_t kernels, others;
};

tilecast_status device_event_create(Device *device, DeviceEvent **event) {
  return cuda_check(device->cuda, device->call.cuEventCreate(event, 0), "cannot create an event");
}

void device_event_destroy(Device *device, DeviceEvent *event) {
  if (event) device->call.cuEventDestroy_v2(event);
}

tilecast_status device_event_record(Device *device, DeviceEvent *event, void *stream) {
  return cuda_check(device->cuda, device->call.cuEventRecord(event, stream), "cannot record an event");
}

tilecast_status device_event_elapsed(Device *device, DeviceEvent *start, DeviceEvent *end, double *time) {
  float milliseconds;
  TRY(cuda_check(device->cuda, device->call.cuEventSynchronize(end), "the GPU's work failed"));
  TRY(cuda_check(device->cuda, device->call.cuEventElapsedTime(&milliseconds, start, end), "cannot time the events"));
  *time = 1e3 * milliseconds;
  return TILECAST_OK;
}

tilecast_status device_capture_begin(Device *device, void *stream) {
  if (!stream) return REFUSE(TILECAST_ERROR_ARGUMENT, "the default stream cannot be captured");
  return cuda_check(device->cuda, device->call.cuStreamBeginCapture_v2(stream, CUDA_CAPTURE_THREAD_LOCAL),
                    "cannot begin a capture");
}

static int count_nodes(const CudaDeviceFunctions *call, void *captured, DeviceGraph *graph) {
  size_t count = 0;
  int result = call->cuGraphGetNodes(captured, NULL, &count);
  if (result != CUDA_OK || !count) return result;
  void **nodes = calloc(count, sizeof *nodes);
  result = nodes ? call->cuGraphGetNodes(captured, nodes, &count) : CUDA_OUT_OF_MEMORY;
  for (size_t i = 0; result == CUDA_OK && i < count; i++) {
    int type = CUDA_KERNEL_NODE;
    result = call->cuGraphNodeGetType(nodes[i], &type);
    ++*(type == CUDA_KERNEL_NODE ? &graph->kernels : &graph->others);
  }
  free(nodes);
  return result;
}

tilecast_status device_capture_end(Device *device, void *stream, DeviceGraph **graph) {
  void *captured;
  *graph = NULL;
  TRY(cuda_check(device->cuda, device->call.cuStreamEndCapture(stream, &captured), "the capture failed"));
  DeviceGraph *made = calloc(1, sizeof *made);
  int result = made ? count_nodes(&device->call, captured, made) : CUDA_OUT_OF_MEMORY;
  if (result == CUDA_OK) result = device->call.cuGraphInstantiateWithFlags(&made->executable, captured, 0);
  device->call.cuGraphDestroy(captured);
  if (result == CUDA_OK)
    *graph = made;
  else
    free(made);
  return cuda_check(device->cuda, result, "cannot instantiate the graph");
}

tilecast_status device_graph_launch(Device *device, DeviceGraph *graph, void *stream) {
  return cuda_check(device->cuda, device->call.cuGraphLaunch(graph->executable, stream), "cannot launch the graph");
}

void device_graph_nodes(const DeviceGraph *graph, size_t *kernels, size_t *others) {
  *kernels = graph->kernels;
  *others = graph->others;
}

void device_graph_destroy(Device *device, DeviceGraph *graph) {
  if (graph) device->call.cuGraphExecDestroy(graph->executable);
  free(graph);
}
