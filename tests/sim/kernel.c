// Wraps a body of PTX in an entry, and runs it on the simulator or a GPU.
#include "kernel.h"

#include <dlfcn.h>
#include <string.h>

Kernel kernel_with_defaults(Kernel kernel) {
  if (!kernel.cluster) kernel.cluster = 1;
  if (!kernel.blocks) kernel.blocks = kernel.cluster;
  if (!kernel.threads) kernel.threads = 64;
  if (!kernel.shared_bytes) kernel.shared_bytes = 1024;
  return kernel;
}

const char *kernel_text(Arena *arena, Kernel kernel) {
  return arena_format(arena, "%s%s%s%s%s%s%s",
                      ".version 8.4\n.target sm_90a\n.address_size 64\n"
                      ".extern .shared .align 1024 .b8 dynamic[];\n",
                      kernel.globals ? kernel.globals : "", "\n.visible .entry test(.param .u64 in, .param .u64 out) ",
                      kernel.bounds ? kernel.bounds : "",
                      " {\n"
                      ".reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<160>; .reg .b64 %d<16>;\n"
                      ".reg .b32 %t, %lane, %warp, %block, %smem, %slot; .reg .b64 %in, %out, %mine;\n"
                      "ld.param.u64 %in, [in]; ld.param.u64 %out, [out];\n"
                      "mov.u32 %t, %tid.x; and.b32 %lane, %t, 31; shr.u32 %warp, %t, 5; mov.u32 %block, %ctaid.x;\n"
                      "mov.u32 %smem, dynamic; mad.lo.u32 %slot, %t, 4, %smem;\n"
                      "mov.u32 %r0, %ntid.x; mad.lo.u32 %r0, %block, %r0, %t; mad.wide.u32 %mine, %r0, 4, %out;\n"
                      ".loc 1 7 3\n",
                      kernel.body, "\nret;\n}\n.file 1 \"planted.tl\"\n");
}

static void print(void *printed, const char *text) {
  if (printed) text_format(printed, "%s", text);
}

SimResult simulate(Kernel kernel) {
  kernel = kernel_with_defaults(kernel);
  Arena *arena = arena_create();
  const char *ptx = kernel_text(arena, kernel);
  SimResult result;
  SimModule *module = sim_load(ptx, strlen(ptx), &result);
  arena_destroy(arena);
  if (!module) return result;
  const void *parameters[] = {kernel.in, kernel.out};
  SimRegion regions[] = {{kernel.in, kernel.in_bytes, false, "in"}, {kernel.out, kernel.out_bytes, true, "out"}};
  SimLaunch launch = {{kernel.blocks, 1, 1},
                      kernel.threads,
                      kernel.cluster,
                      kernel.shared_bytes,
                      parameters,
                      sizeof parameters,
                      regions,
                      COUNT_OF(regions),
                      kernel.seed,
                      kernel.instruction_limit,
                      print,
                      kernel.printed};
  sim_launch(sim_find_entry(module, "test"), &launch, &result);
  sim_unload(module);
  return result;
}

SimCounts simulate_cleanly(Kernel kernel) {
  SimResult result = simulate(kernel);
  if (result.status != SIM_OK) FAIL("%s", result.message);
  return result.counts;
}

bool on_hopper(const Rig *rig) {
  return rig->on_gpu && device_info(rig->device)->capability == 90;
}

void launch_on_gpu(Rig *rig, Kernel kernel) {
  kernel = kernel_with_defaults(kernel);
  void *parameters[] = {(void *)&kernel.in, (void *)&kernel.out};
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *module = NULL, *function = NULL;
  if (!driver) FAIL("%s", dlerror());
  int (*load)(void **, const void *) = dlsym(driver, "cuModuleLoadData");
  int (*find)(void **, void *, const char *) = dlsym(driver, "cuModuleGetFunction");
  int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **,
                void **) = dlsym(driver, "cuLaunchKernel");
  assert_int_equal(load(&module, kernel_text(rig->arena, kernel)), 0);
  assert_int_equal(find(&function, module, "test"), 0);
  assert_int_equal(
      launch(function, kernel.blocks, 1, 1, kernel.threads, 1, 1, kernel.shared_bytes, NULL, parameters, NULL), 0);
  dlclose(driver);
}
