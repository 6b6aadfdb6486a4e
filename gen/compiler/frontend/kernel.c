// Finds a kernel in its template, binds its parameters and runs it.
#include "compiler/frontend/flow.h"
#include "compiler/frontend/frontend.h"

enum { MOST_NOTES = 8 };

static void start(Interpreter *self, Job *job, const CompileRequest *request) {
  Kernel *kernel = NEW_WITH(job->arena, Kernel, request, .threads = request->num_warps * WARP_SIZE);
  *self = (Interpreter){{job, kernel, &kernel->body, request->wanted_at},
                        job->arena,
                        .reachable = true,
                        .bytes_at_start = arena_bytes(job->arena)};
}

static Object find_kernel(Interpreter *self) {
  const CompileRequest *request = self->builder.kernel->request;
  Module *module = load_template(self, request->path, request->path, request->wanted_at);
  self->python = import_module(self, module, "builtins");
  Object kernel = get_attribute(self, (Object){OBJECT_MODULE, .module = module}, request->kernel);
  if (kernel.kind != OBJECT_FUNCTION || kernel.function->level == LEVEL_HOST)
    FAIL(self, "'%s' is not a kernel: it needs to be a function under @triton.jit or @tc.thread", request->kernel);
  return kernel;
}

static bool names_const(const Node *annotation) {
  return annotation && annotation->text && !strcmp(annotation->text, "const");
}

static Object bind_value(Interpreter *self, const Node *parameter, const Binding *binding) {
  Kernel *kernel = self->builder.kernel;
  if (binding->kind == BINDING_CONSTANT) return constant_object(self->arena, binding->constant);
  if (is_constexpr_annotation(parameter->second))
    FAIL(self, "'%s' is a tl.constexpr, but its value is known only at run time", parameter->text);
  int number = (int)kernel->parameters.count;
  Element element = {binding->dtype, binding->kind == BINDING_POINTER ? SPACE_GLOBAL : SPACE_NONE};
  if (binding->kind == BINDING_ARRAY || binding->kind == BINDING_TENSOR_MAP)
    element = (Element){binding->dtype, SPACE_PARAMETER, number};
  Value *value = build(&self->builder, OP_PARAMETER, (Type){element}, NULL, 0);
  value->op->parameter = number;
  value->name = parameter->text;
  value->nullable = binding->nullable;
  if (names_const(parameter->second) && is_pointer(value->type)) value->read_only = parameter->text;
  PUSH(self->arena, kernel->parameters, binding);
  return value_object(value);
}

// A named tuple of the binding's parts. A tensor map also has its box and, where the target takes one, the map itself.
static Object bind_tensor(Interpreter *self, const Node *parameter, const Binding *binding) {
  Objects parts = {0};
  for (size_t i = 1; i <= part_count(binding); i++)
    PUSH(self->arena, parts, bind_value(self, parameter, binding + i));
  size_t rank = (size_t)binding->rank;
  Object pointer = parts.items[0];
  Object shape = tuple_object((Objects){parts.items + 1, rank});
  Object strides = tuple_object((Objects){parts.items + 1 + rank, rank});
  if (binding->kind == BINDING_TENSOR) return call_library(self, "_tensor", (Object[]){pointer, shape, strides}, 3);
  Shape box = {binding->rank};
  memcpy(box.sizes, binding->box, rank * sizeof *binding->box);
  Object map = NONE;
  if (passes_tensor_map(binding, self->builder.kernel->request->target)) map = bind_value(self, parameter, binding);
  Object fields[] = {pointer, shape, strides, shape_object(self->arena, box), map};
  return call_library(self, "_tensor_map", fields, COUNT_OF(fields));
}

static Object bind_parameter(Interpreter *self, const Node *parameter, const Binding *binding) {
  return part_count(binding) ? bind_tensor(self, parameter, binding) : bind_value(self, parameter, binding);
}

// As in Triton, `stride: tl.int64` makes a number that wide. An annotation never narrows one.
static Object widen_as_annotated(Interpreter *self, Object argument, const Node *annotation) {
  Element annotated = {0}, common;
  bool names_dtype =
      annotation && annotation->kind == NODE_ATTRIBUTE && find_language_dtype(annotation->text, &annotated.dtype);
  if (!names_dtype || !is_numeric(argument) || !fits_element(argument, annotated)) return argument;
  bool widens = common_element(self, argument, blank_of(self, (Type){annotated}, false), &common) &&
                same_element(common, annotated);
  return widens ? value_object(to_element(self, argument, annotated)) : argument;
}

static Variables bind_parameters(Interpreter *self, Function *function) {
  const CompileRequest *request = self->builder.kernel->request;
  Nodes parameters = parameters_of(self, function);
  Variables arguments = {0};
  FOR_EACH (item, parameters) {
    const Node *parameter = *item;
    const Binding *binding = FIND_NAMED(request->bindings, parameter->text);
    self->builder.at = parameter->at;
    if (binding) {
      Object argument = widen_as_annotated(self, bind_parameter(self, parameter, binding), parameter->second);
      PUSH(self->arena, arguments, (Variable){parameter->text, argument});
    }
    if (binding || parameter->first) continue;
    Strings names = NAMES_OF(self->arena, request->bindings);
    FAIL(self, "no argument, dimension, stride or constant is named '%s'%s", parameter->text,
         did_you_mean(self->arena, parameter->text, names));
  }
  return arguments;
}

static void translate(Job *job, void *data) {
  Interpreter *self = data;
  Object kernel = find_kernel(self);
  Variables arguments = bind_parameters(self, kernel.function);
  self->builder.at = self->builder.kernel->at = kernel.function->node->at;
  self->builder.per_thread = kernel.function->level == LEVEL_THREAD;
  call_object(self, kernel, arguments);
  require_partitions_last(self);
  refuse_constant_writes(job, self->builder.kernel);
}

// The frames are as they were at the failure.
static _Noreturn void fail_with_callers(Interpreter *self) {
  Text message = {self->arena};
  text_append(&message, self->builder.job->error);
  int notes = 0;
  for (const Frame *frame = self->frame; frame && frame->caller && notes < MOST_NOTES; frame = frame->caller) {
    if (frame->module->part_of_language || !frame->called_at.source) continue;
    text_format(
        &message, "\n%s",
        describe_at(self->arena, frame->called_at, "note", frame->defining ? "needed here" : "called from here"));
    notes++;
  }
  fail_verbatim(self->builder.job, message.data);
}

Kernel *translate_kernel(Job *job, const CompileRequest *request) {
  Interpreter *self = NEW(job->arena, Interpreter);
  start(self, job, request);
  if (!job_try(job, translate, self)) fail_with_callers(self);

  return self->builder.kernel;
}

DeclaredParameters declared_parameters(Job *job, const CompileRequest *request) {
  Interpreter self;
  start(&self, job, request);
  Nodes parameters = parameters_of(&self, find_kernel(&self).function);
  DeclaredParameters declared = {0};
  FOR_EACH (item, parameters) {
    const Node *parameter = *item;
    bool is_constexpr = is_constexpr_annotation(parameter->second);
    PUSH(job->arena, declared, (DeclaredParameter){parameter->text, parameter->at, is_constexpr, parameter->first});
  }
  return declared;
}
