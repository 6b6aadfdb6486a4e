// Sets up an LLVM module for one kernel, fills it, optimises it and has the NVPTX back end write it out.
#include "compiler/nvptx/lower.h"
#include "compiler/nvptx/lowering.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static const char TRIPLE[] = "nvptx64-nvidia-cuda";

// The kernel arrives as one function in SSA form, so most of -O3 has nothing to do. These give the same machine code
// for the shipped kernels in little over half the time.
#define COMBINE "instcombine<max-iterations=1;no-verify-fixpoint>"
static const char EARLY_PASSES[] = "function(sroa,early-cse,simplifycfg," COMBINE ",reassociate)";
static const char LATE_PASSES[] =
    "function(loop-mssa(licm<no-allowspeculation>,loop-rotate,licm,simple-loop-unswitch<nontrivial;trivial>),"
    "simplifycfg,loop(indvars,loop-deletion,loop-unroll-full),correlated-propagation,gvn,bdce,loop-unroll<O3>," COMBINE
    ",div-rem-pairs,adce,simplifycfg)";

// LLVM cannot go on after these, and would abort without a word about whose fault it is.
static void stop_on_fatal_error(const char *reason) {
  fprintf(stderr, "internal error: LLVM cannot compile a kernel: %s\nThis is a fault in tilecast.\n", reason);
  _exit(1);
}

// Short pointers make addresses in shared memory 32 bits wide.
static void start_llvm(void) {
  LLVMInstallFatalErrorHandler(stop_on_fatal_error);
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  LLVMParseCommandLineOptions(2, (const char *[]){"tilecast", "-nvptx-short-ptr"}, NULL);
}

static void dispose_context(void *context) {
  LLVMContextDispose(context);
}
static void dispose_builder(void *builder) {
  LLVMDisposeBuilder(builder);
}
static void dispose_machine(void *machine) {
  LLVMDisposeTargetMachine(machine);
}

static const char *take_message(Lowering *self, char *message) {
  const char *copy = arena_string(self->arena, message ? message : "");
  LLVMDisposeMessage(message);
  return copy;
}

// LLVM would print an error and exit. It is kept in the job until LLVM has returned.
static void keep_error(LLVMDiagnosticInfoRef diagnostic, void *data) {
  Lowering *self = data;
  if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
    self->job->error = take_message(self, LLVMGetDiagInfoDescription(diagnostic));
}

static LLVMTargetMachineRef start_module(Lowering *self) {
  static pthread_once_t started = PTHREAD_ONCE_INIT;
  pthread_once(&started, start_llvm);
  const char *processor = arena_format(self->arena, "sm_%d", self->kernel->request->target->base);
  LLVMTargetRef target;
  char *message = NULL;
  if (LLVMGetTargetFromTriple(TRIPLE, &target, &message))
    fail_internal(self->job, NOWHERE, "%s", take_message(self, message));
  LLVMTargetMachineRef machine =
      LLVMCreateTargetMachine(target, TRIPLE, processor, arena_format(self->arena, "+ptx%d", LEAST_PTX_VERSION),
                              LLVMCodeGenLevelAggressive, LLVMRelocDefault, LLVMCodeModelDefault);
  arena_defer(self->arena, dispose_machine, machine);
  arena_defer(self->arena, dispose_context, self->context = LLVMContextCreate());
  arena_defer(self->arena, dispose_builder, self->builder = LLVMCreateBuilderInContext(self->context));
  LLVMContextSetDiagnosticHandler(self->context, keep_error, self);
  self->module = LLVMModuleCreateWithNameInContext("", self->context);
  LLVMSetTarget(self->module, TRIPLE);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetModuleDataLayout(self->module, layout);
  LLVMDisposeTargetData(layout);
  self->i1 = LLVMInt1TypeInContext(self->context);
  self->i32 = integer_type(self, 4);
  self->i64 = integer_type(self, 8);
  return machine;
}

// LLVM 19 reads only the annotation and LLVM 22 only the attribute.
static void set_bound(Lowering *self, const char *annotation, const char *attribute, int value) {
  if (!value) return;
  LLVMMetadataRef parts[] = {LLVMValueAsMetadata(self->function),
                             LLVMMDStringInContext2(self->context, annotation, strlen(annotation)),
                             LLVMValueAsMetadata(int32(self, value))};
  LLVMAddNamedMetadataOperand(self->module, "nvvm.annotations",
                              LLVMMetadataAsValue(self->context, LLVMMDNodeInContext2(self->context, parts, 3)));
  if (attribute) LLVMAddTargetDependentFunctionAttr(self->function, attribute, arena_format(self->arena, "%d", value));
}

static LLVMTypeRef parameter_type(const Lowering *self, const Binding *binding) {
  if (is_passed_in_place(binding)) return LLVMPointerTypeInContext(self->context, ADDRESS_GENERIC);
  if (binding->kind == BINDING_POINTER) return LLVMPointerTypeInContext(self->context, ADDRESS_GLOBAL);
  return binding->dtype == DTYPE_BOOL ? integer_type(self, 1) : register_type(self, (Element){binding->dtype});
}

// PTX takes only ASCII names, and not those that ptxas or this compiler use: `größe` is gr_c3_b6_c3_9fe, `_` is
// __kernel.
static const char *entry_name(Arena *arena, const char *function) {
  static const char *const TAKEN[] = {"_",
                                      "A7",
                                      "WARP_SZ",
                                      "function_name",
                                      "inlined_at",
                                      "vprintf",
                                      "format",
                                      "tilecast_shared",
                                      "tilecast_scratch",
                                      "tilecast_maps",
                                      "tilecast_claims"};
  Text name = {arena};
  for (const unsigned char *byte = (const unsigned char *)function; *byte; byte++)
    text_format(&name, *byte > '~' ? "_%02x" : "%c", *byte);
  for (size_t i = 0; i < COUNT_OF(TAKEN); i++)
    if (same_text(function, TAKEN[i])) text_append(&name, "_kernel");
  return name.data;
}

static void declare_kernel(Lowering *self) {
  const Kernel *kernel = self->kernel;
  LLVMTypeRef *types = NEW_ARRAY(self->arena, LLVMTypeRef, kernel->parameters.count);
  for (size_t i = 0; i < kernel->parameters.count; i++)
    types[i] = parameter_type(self, kernel->parameters.items[i]);
  self->function =
      LLVMAddFunction(self->module, self->entry,
                      LLVMFunctionType(LLVMVoidTypeInContext(self->context), types, kernel->parameters.count, false));
  LLVMSetFunctionCallConv(self->function, LLVMPTXKernelCallConv);
  add_attribute(self, self->function, LLVMAttributeFunctionIndex, "convergent", 0);
  add_attribute(self, self->function, LLVMAttributeFunctionIndex, "nounwind", 0);
  for (size_t i = 0; i < kernel->parameters.count; i++) {
    const Binding *binding = kernel->parameters.items[i];
    if (!is_passed_in_place(binding)) continue;
    bool is_map = binding->kind == BINDING_TENSOR_MAP;
    LLVMTypeRef table = is_map ? LLVMArrayType2(integer_type(self, 1), TENSOR_MAP_BYTES)
                               : LLVMArrayType2(integer_type(self, dtype_bytes(binding->dtype)), binding->length);
    LLVMAddAttributeAtIndex(self->function, i + 1,
                            LLVMCreateTypeAttribute(self->context, LLVMGetEnumAttributeKindForName("byval", 5), table));
    add_attribute(self, self->function, i + 1, "align", is_map ? TENSOR_MAP_ALIGNMENT : 8);
  }
  set_bound(self, "kernel", NULL, 1);
  set_bound(self, "reqntidx", "nvvm.reqntid", kernel->threads);
  int most_registers = kernel->entry_registers ? kernel->entry_registers : kernel->request->max_registers;
  int min_blocks = kernel->request->min_blocks;
  if (!min_blocks && !most_registers && kernel->wants_registers) min_blocks = 1;
  set_bound(self, "minctasm", "nvvm.minctasm", min_blocks);
  set_bound(self, "maxnreg", "nvvm.maxnreg", most_registers);
}

static void define_kernel(Lowering *self) {
  const Kernel *kernel = self->kernel;
  self->registers = NEW_ARRAY(self->arena, Register *, kernel->value_count);
  start_line_information(self);
  declare_shared(self);
  LLVMPositionBuilderAtEnd(self->builder, new_block(self));
  set_line(self, kernel->at);
  self->thread = special_register(self, "tid.x", kernel->threads);
  self->engine_loads = has_engine_loads(self->arena, kernel);
  prefetch_maps(self);
  lower_body(self);
  if (self->spans_cluster) meet_cluster(self);
  LLVMBuildRetVoid(self->builder);
  LLVMDIBuilderFinalize(self->debug);
}

static void run_llvm_passes(Lowering *self, LLVMTargetMachineRef machine, const char *passes) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(self->module, passes, machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (error) fail_internal(self->job, self->kernel->at, "LLVM's passes failed: %s", LLVMGetErrorMessage(error));
}

static void optimise(Lowering *self, LLVMTargetMachineRef machine) {
  char *message = NULL;
  bool broken = LLVMVerifyModule(self->module, LLVMReturnStatusAction, &message);
  const char *complaint = take_message(self, message);
  if (broken) fail_internal(self->job, self->kernel->at, "LLVM refuses the kernel: %s", complaint);
  run_llvm_passes(self, machine, EARLY_PASSES);
  if (LLVM_VERSION_MAJOR >= 20) forget_same_signs(self);
  run_llvm_passes(self, machine, LATE_PASSES);
  hide_half_bitcasts(self);
}

static const char *emit(Lowering *self, LLVMTargetMachineRef machine) {
  char *message = NULL;
  LLVMMemoryBufferRef buffer;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, self->module, LLVMAssemblyFile, &message, &buffer))
    fail_internal(self->job, self->kernel->at, "LLVM cannot write PTX: %s", take_message(self, message));
  const char *ptx = arena_substring(self->arena, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  if (self->job->error) fail(self->job, self->kernel->at, "LLVM cannot compile this kernel: %s", self->job->error);
  return ptx;
}

// Assemblers before PTX 8.6 disagree on the unit of a stride in a tensor map, and mma.sync takes FP8 from 8.4 on.
static int needed_ptx_version(const Lowering *self, const char *ptx) {
  if (self->makes_maps) return 86;
  return strstr(ptx, ".row.col.f32.e4m3") || strstr(ptx, ".row.col.f32.e5m2") ? 84 : 0;
}

bool generate_ptx(Job *job, const Kernel *kernel, CompiledKernel *compiled) {
  Lowering *self = NEW(job->arena, Lowering);
  compiled->entry = entry_name(job->arena, kernel->request->kernel);
  *self = (Lowering){job, job->arena, kernel, compiled->entry};
  job->error = NULL;
  LLVMTargetMachineRef machine = start_module(self);
  declare_kernel(self);
  define_kernel(self);
  compiled->shared_bytes = finish_shared(self);
  if (compiled->shared_bytes > kernel->request->target->shared_limit) return false;
  optimise(self, machine);
  if (kernel->request->keep_llvm) compiled->llvm = take_message(self, LLVMPrintModuleToString(self->module));
  compiled->ptx = emit(self, machine);
  compiled->ptx_version = needed_ptx_version(self, compiled->ptx);
  compiled->ptx = ptx_for_target(job->arena, compiled, kernel->request->target);
  return true;
}
