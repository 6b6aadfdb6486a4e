// Opens and closes bundles, and finds their kernels.
#include "dispatch/open_bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 1 << 21 };
enum {
  KNOWN_FLAGS = TILECAST_OPEN_BORROW | TILECAST_OPEN_PTX_ONLY | TILECAST_OPEN_LAZY | TILECAST_OPEN_INTERPRET |
                TILECAST_OPEN_STRICT
};

static tilecast_status force_target(tilecast_bundle *bundle, const char *name) {
  Message known = {0};
  FOR_ITEMS (target, bundle->model.targets) {
    if (strcasecmp(target->name, name) == 0) bundle->forced_target = target;
    message_add(&known, "%s%s", known.size ? ", " : "", target->name);
  }
  if (bundle->forced_target) return TILECAST_OK;
  return REFUSE(TILECAST_ERROR_NOT_FOUND, "the bundle has no target '%s'; it was built for %s", name, known.text);
}

static tilecast_status list_kernels(tilecast_bundle *bundle) {
  size_t count = bundle->model.kernels.count;
  bundle->kernels = pool_allocate(&bundle->pool, count, sizeof *bundle->kernels);
  bundle->listed = pool_allocate(&bundle->pool, count, sizeof(const tilecast_kernel *));
  if (!bundle->kernels || !bundle->listed) return REFUSE_NO_MEMORY();
  for (size_t i = 0; i < count; i++) {
    tilecast_kernel *kernel = &bundle->kernels[i];
    *kernel = (tilecast_kernel){bundle, &bundle->model.kernels.items[i]};
    if (!kernel->model->hidden) bundle->listed[bundle->listed_count++] = kernel;
    TRY(describe_signatures(kernel, &bundle->pool));
  }
  return TILECAST_OK;
}

static tilecast_status fill_bundle(tilecast_bundle *bundle, const void *data, size_t size,
                                   const tilecast_options *options) {
  TRY(read_model(data, size, &bundle->pool, &bundle->model));
  bundle->checksum = ((const BundleHeader *)data)->checksum;
  bundle->simulated = options->simulator != NULL;
  if (options->simulator) bundle->driver = simulator_driver(options->simulator);
  bundle->lazy = bundle->simulated || (options->flags & TILECAST_OPEN_LAZY);
  bundle->ptx_only = options->flags & TILECAST_OPEN_PTX_ONLY;
  bundle->strict = options->flags & TILECAST_OPEN_STRICT;
  bundle->warn = options->warn;
  bundle->user = options->user;
  if (options->target) TRY(force_target(bundle, options->target));
  return list_kernels(bundle);
}

// Takes over `owned`, which is `data` or null.
static tilecast_status open_bytes(const void *data, size_t size, void *owned, const tilecast_options *options,
                                  tilecast_bundle **result) {
  tilecast_bundle *bundle = calloc(1, sizeof *bundle);
  if (!bundle) {
    free(owned);
    return REFUSE_NO_MEMORY();
  }
  bundle->bytes = owned;
  pthread_mutex_init(&bundle->lock, NULL);
  tilecast_status status = fill_bundle(bundle, data, size, options);
  if (status == TILECAST_OK)
    *result = bundle;
  else
    tilecast_close(bundle);
  return status;
}

static tilecast_status begin_opening(const void *source, const tilecast_options *given, tilecast_options *options,
                                     tilecast_bundle **bundle) {
  if (bundle) *bundle = NULL;
  if (!source || !bundle)
    return REFUSE(TILECAST_ERROR_ARGUMENT, "the %s is null",
                  bundle ? "bundle's path or memory" : "place for the bundle");
  TRY(read_sized(options, sizeof *options, given, "tilecast_options"));
  if (options->flags & ~(uint64_t)KNOWN_FLAGS)
    return REFUSE(TILECAST_ERROR_VERSION, "the options set a flag that libtilecast %s lacks; upgrade the library",
                  TILECAST_VERSION);
  return TILECAST_OK;
}

tilecast_status tilecast_open_memory(const void *data, size_t size, const tilecast_options *given,
                                     tilecast_bundle **bundle) {
  tilecast_options options;
  TRY(begin_opening(data, given, &options, bundle));
  TRY(check_header(data, size));
  if ((options.flags & TILECAST_OPEN_BORROW) && (uintptr_t)data % BLOB_ALIGNMENT == 0)
    return open_bytes(data, size, NULL, &options, bundle);
  void *copy = malloc(size);
  if (!copy) return REFUSE_NO_MEMORY();
  return open_bytes(memcpy(copy, data, size), size, copy, &options, bundle);
}

static tilecast_status system_failure(void) {
  char text[128];
  return REFUSE(TILECAST_ERROR_FILE, "cannot read the file: %s", strerror_r(errno, text, sizeof text));
}

static tilecast_status read_start(int file, void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(file, (char *)data + done, size - done, (off_t)done);
    if (count == 0) return REFUSE(TILECAST_ERROR_FILE, "the file shrank while it was being read");
    if (count < 0 && errno != EINTR) return system_failure();
    if (count > 0) done += (size_t)count;
  }
  return TILECAST_OK;
}

// Faulting in small pages takes longer than reading the file, so a large one asks for huge pages. Free it with `free`.
static void *allocate_for_file(size_t size) {
  if (size < HUGE_PAGE_BYTES) return malloc(size);
  size += -size % HUGE_PAGE_BYTES;
  void *data = aligned_alloc(HUGE_PAGE_BYTES, size);
  if (data) madvise(data, size, MADV_HUGEPAGE);
  return data;
}

// The header is checked first, so that a large file of another kind is not read. A mapping would save a copy, but would
// let a later change to the file crash the process.
static tilecast_status open_file(int file, const tilecast_options *options, tilecast_bundle **bundle) {
  struct stat facts;
  if (fstat(file, &facts) != 0) return system_failure();
  if (!S_ISREG(facts.st_mode)) return REFUSE(TILECAST_ERROR_FILE, "not a regular file");
  size_t size = (size_t)facts.st_size;
  BundleHeader header;
  TRY(read_start(file, &header, size < sizeof header ? size : sizeof header));
  TRY(check_header(&header, size));
  void *data = allocate_for_file(size);
  if (!data) return REFUSE_NO_MEMORY();
  tilecast_status status = read_start(file, data, size);
  if (status == TILECAST_OK) return open_bytes(data, size, data, options, bundle);
  free(data);
  return status;
}

tilecast_status tilecast_open(const char *path, const tilecast_options *given, tilecast_bundle **bundle) {
  tilecast_options options;
  TRY(begin_opening(path, given, &options, bundle));
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // Without blocking, in case it is a pipe.
  tilecast_status status = file < 0 ? system_failure() : open_file(file, &options, bundle);
  if (file >= 0) close(file);
  return status == TILECAST_OK ? status : REFUSE(status, "%s: %s", path, tilecast_last_error());
}

void tilecast_close(tilecast_bundle *bundle) {
  if (!bundle) return;
  release_contexts(bundle);
  if (!bundle->simulated) free(bundle->driver);
  pthread_mutex_destroy(&bundle->lock);
  pool_release(&bundle->pool);
  free(bundle->bytes);
  free(bundle);
}

const char *tilecast_bundle_model(const tilecast_bundle *bundle) {
  return bundle->model.model ? bundle->model.model : "";
}

uint64_t tilecast_bundle_checksum(const tilecast_bundle *bundle) {
  return bundle->checksum;
}

size_t tilecast_kernel_count(const tilecast_bundle *bundle) {
  return bundle->listed_count;
}

const tilecast_kernel *tilecast_kernel_at(const tilecast_bundle *bundle, size_t index) {
  return index < bundle->listed_count ? bundle->listed[index] : NULL;
}

tilecast_status tilecast_find_kernel(const tilecast_bundle *bundle, const char *name, const tilecast_kernel **kernel) {
  if (!bundle || !name || !kernel)
    return REFUSE(TILECAST_ERROR_ARGUMENT, "the bundle, the name or the place for the kernel is null");
  // A callee may assume what only its caller checks, so nobody else may launch it.
  for (*kernel = bundle->kernels; *kernel < bundle->kernels + bundle->model.kernels.count; ++*kernel)
    if (!(*kernel)->model->is_callee && strcmp((*kernel)->model->name, name) == 0) return TILECAST_OK;
  *kernel = NULL;
  Message known = {0};
  for (size_t i = 0; i < bundle->listed_count; i++)
    message_add(&known, "%s%s", i ? ", " : "", bundle->listed[i]->model->name);
  return REFUSE(TILECAST_ERROR_NOT_FOUND, "the bundle has no kernel '%s'; it has %s", name,
                known.size ? known.text : "none");
}

const BundleModel *model_of_bundle(const tilecast_bundle *bundle) {
  return &bundle->model;
}

const BundleKernel *model_of_kernel(const tilecast_kernel *kernel) {
  return kernel->model;
}
