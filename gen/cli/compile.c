// tilecast compile: one Triton kernel becomes PTX, with no spec and no operator.
#include "cli/commands.h"
#include "cli/pipeline.h"
#include "cli/remarks.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

#include <stdlib.h>

static const Option OPTIONS[] = {
    {"signature", 's', "SIG", "a type or value for each parameter, as in '*fp32:16, i32:16, i32, 1024'", true},
    {"output", 'o', "OUT.ptx", "the file to write", true},
    {"num-warps", 'w', "N", "warps in a block (default: 4)"},
    {"num-stages", 0, "N", "depth of the pipelines of loads"},
    {"cluster", 0, "N", "blocks in a cluster"},
    {"fuse", 0, NULL, "round a product and its sum once, as Triton does"},
    {"disjoint", 0, NULL, "promise that no tensor that is written overlaps another, so that more loops are pipelined"},
    {"target", 't', "TARGET", "such as sm_80, or Triton's cuda:80:32 (default: sm_90a)"},
    {"include", 'I', "FOLDER", "search this folder for imports; may be repeated"},
    {"define", 'D', "NAME=VALUE", "the value of a module-level variable that host code would set; may be repeated"},
    {"remarks", 0, NULL, "say how wide each access is, and what is pipelined and why not"},
    {"emit", 0, "ir,passes,llvm", "also write these forms, beside the output"},
    {0},
};

static const Target *choose_target(Job *job, const char *name) {
  Strings parts = split_text(job->arena, name, ":");
  if (parts.count >= 2 && same_text(parts.items[0], "cuda"))
    name = arena_format(job->arena, "sm_%s%s", parts.items[1], same_text(parts.items[1], "90") ? "a" : "");
  return find_target(job, name, NOWHERE);
}

static YamlList split_signature(Job *job, const char *text) {
  const Source *signature = text_source(job->arena, "--signature", text);
  YamlList entries = {0};
  if (!text[strspn(text, " ")]) return entries;
  char quote = 0;
  int brackets = 0;
  for (const char *start = text, *each = text;; each++) {
    if ((*each == '"' || *each == '\'') && (!quote || quote == *each)) quote = quote ? '\0' : *each;
    if (!quote) brackets += (*each == '[') - (*each == ']');
    if (*each && (quote || brackets > 0 || *each != ',')) continue;
    PUSH(job->arena, entries, yaml_piece(job, signature, start, each));
    if (!*each) return entries;
    start = each + 1;
  }
}

// A number, True, False, None, a quoted string or tl.DTYPE. Returns false for anything else.
static bool parse_value(Job *job, const Yaml *entry, Constant *value) {
  const char *text = entry->text;
  size_t length = strlen(text);
  if (length >= 2 && strchr("'\"", text[0]) && text[length - 1] == text[0]) {
    *value = (Constant){CONSTANT_STRING, .string = arena_substring(job->arena, text + 1, length - 2)};
    return true;
  }
  *value = (Constant){CONSTANT_DTYPE};
  if (after_prefix(text, "tl.")) return dtype_parse(text, &value->dtype);
  *value = strcasecmp(text, "none") == 0 ? (Constant){CONSTANT_NONE} : yaml_constant(job, entry, CONSTANT_NONE);
  return value->kind != CONSTANT_STRING;
}

// entry = value | ["*" ["k"]] dtype [":" hint]. The hint 1 makes an integer the constant 1, and any other is a divisor.
static Binding parse_entry(Job *job, const char *name, const Yaml *entry) {
  enum { LARGEST_HINT = 1 << 30 };
  Binding binding = {name, BINDING_CONSTANT};
  if (parse_value(job, entry, &binding.constant)) return binding;
  const char *text = entry->text;
  const char *colon = text + strcspn(text, ":");
  bool is_pointer = text[0] == '*';
  text += is_pointer + (is_pointer && text[1] == 'k');
  binding = (Binding){name, is_pointer ? BINDING_POINTER : BINDING_SCALAR};
  if (!dtype_parse(yaml_piece(job, entry->where.source, text, colon)->text, &binding.dtype))
    fail(job, entry->where, "expected a type such as *fp32, *bf16:16 or i32, or a value, for '%s'", name);
  int64_t hint = *colon ? yaml_integer(job, &(Yaml){YAML_TEXT, entry->where, colon + 1}, 1, LARGEST_HINT) : 0;
  if (hint && !is_pointer && dtype_is_float(binding.dtype)) fail(job, entry->where, "a float takes no hint");
  if (hint == 1 && !is_pointer) return (Binding){name, BINDING_CONSTANT, integer_constant(1)};
  binding.divisor = is_pointer && hint < dtype_bytes(binding.dtype) ? dtype_bytes(binding.dtype) : hint;
  return binding;
}

static const char DESCRIPTOR[] = "tensordesc<";

// Triton's `tensordesc<fp16[128, 64]>`.
static Binding parse_descriptor(Job *job, const char *name, const Yaml *entry) {
  Binding map = {name, BINDING_TENSOR_MAP};
  const char *start = entry->text + strlen(DESCRIPTOR);
  const char *next = start + strcspn(start, "[");
  bool is_valid = dtype_parse(arena_substring(job->arena, start, next - start), &map.dtype);
  while (is_valid && *next == (map.rank ? ',' : '[') && map.rank < TENSOR_MAP_MAX_RANK) {
    char *end;
    long size = strtol(next + 1, &end, 10);
    next = end + strspn(end, " ");
    is_valid = size > 0 && size <= (*next == ',' ? TENSOR_MAP_MAX_BOX : TARGET_MAX_SHARED_BYTES);
    map.box[map.rank++] = (int)size;
  }
  if (!is_valid || !map.rank || !same_text(next, "]>") ||
      !tensor_map_takes_row((int64_t)map.box[map.rank - 1] * dtype_bytes(map.dtype)))
    fail(job, entry->where,
         "expected a descriptor such as tensordesc<fp16[128, 64]> for '%s', with 1 to 5 sizes; a row has 16, 32 or 64 "
         "bytes or a multiple of 128, and the other sizes are at most 256",
         name);
  return map;
}

// The map and its parts, with the facts that any map has.
static void add_descriptor(Arena *arena, Bindings *bindings, Binding map) {
  const char *pointer = arena_format(arena, "%s.pointer", map.name);
  PUSH(arena, *bindings, map);
  PUSH(arena, *bindings, (Binding){pointer, BINDING_POINTER, .dtype = map.dtype, .divisor = TENSOR_MAP_GRAIN});
  for (int axis = 0; axis < map.rank; axis++) {
    const char *size = arena_format(arena, "%s.shape%d", map.name, axis);
    PUSH(arena, *bindings, (Binding){size, BINDING_SCALAR, .dtype = DTYPE_I32});
  }
  for (int axis = 0; axis + 1 < map.rank; axis++) {
    const char *stride = arena_format(arena, "%s.stride%d", map.name, axis);
    int64_t divisor = TENSOR_MAP_GRAIN / dtype_bytes(map.dtype);
    PUSH(arena, *bindings, (Binding){stride, BINDING_SCALAR, .dtype = DTYPE_I64, .divisor = divisor});
  }
  PUSH(arena, *bindings, (Binding){"", BINDING_CONSTANT, {CONSTANT_INTEGER, .integer = 1}});
}

// Parameters past the signature's end take their defaults.
static void bind_signature(Job *job, CompileRequest *request, const char *signature) {
  DeclaredParameters parameters = declared_parameters(job, request);
  Strings names = NAMES_OF(job->arena, parameters);
  YamlList entries = split_signature(job, signature);
  if (entries.count > names.count)
    fail(job, entries.items[names.count]->where, "the signature has %zu entries, but %s takes %zu (%s)", entries.count,
         request->kernel, names.count, join_text(job->arena, names, ", "));
  for (size_t i = 0; i < entries.count; i++) {
    if (strncmp(entries.items[i]->text, DESCRIPTOR, strlen(DESCRIPTOR)) == 0)
      add_descriptor(job->arena, &request->bindings, parse_descriptor(job, names.items[i], entries.items[i]));
    else
      PUSH(job->arena, request->bindings, parse_entry(job, names.items[i], entries.items[i]));
  }
}

// The first binding of a name counts, so the last -D goes first.
static void define_globals(Job *job, CompileRequest *request, Strings definitions) {
  for (size_t i = definitions.count; i--;) {
    const char *text = definitions.items[i];
    const char *equals = strchr(text, '=');
    const Source *source = text_source(job->arena, "--define", text);
    Constant value;
    if (!equals || equals == text ||
        !parse_value(job, yaml_piece(job, source, equals + 1, text + source->size), &value))
      fail(job, (Location){source, 1, 1}, "expected NAME=VALUE, with a value such as 4, True, None or 'text'");
    PUSH(job->arena, request->globals, (Binding){yaml_piece(job, source, text, equals)->text, .constant = value});
  }
}

// As cuTensorMapEncodeTiled takes them: one panel's sizes from the innermost, and the swizzle in bytes.
static void print_map(const Binding *map) {
  int bytes = dtype_bytes(map->dtype);
  int panel = (int)tensor_map_panel_bytes((int64_t)map->box[map->rank - 1] * bytes);
  printf(" tensor map, box %d", panel / bytes);
  for (int axis = map->rank - 1; axis-- > 0;)
    printf(" x %d", map->box[axis]);
  printf(", swizzle %d", panel > TENSOR_MAP_GRAIN ? panel : 0);
}

// What a caller of cuLaunchKernel must know.
static void print_launch(const CompileRequest *request, const CompiledKernel *kernel) {
  printf("entry: %s\ntarget: %s\nthreads: %d\nshared_bytes: %zu\n", kernel->entry, request->target->name,
         kernel->threads, kernel->shared_bytes);
  if (request->cluster > 1) printf("cluster: %d\n", request->cluster);
  printf("parameters:%s\n", kernel->parameters.count ? "" : " {}");
  FOR_EACH (index, kernel->parameters) {
    const Binding *binding = &request->bindings.items[*index];
    printf("  %s: %s", binding->name, dtype_name(binding->dtype));
    if (binding->kind == BINDING_POINTER) printf(" pointer");
    if (binding->kind == BINDING_TENSOR_MAP) print_map(binding);
    printf("\n");
  }
}

static void write_dump(Job *job, const char *output, const char *ending, const char *text) {
  if (!text) return;
  const char *name = arena_format(job->arena, "%s.%s", path_stem(job->arena, output), ending);
  const char *path = path_join(job->arena, path_folder(job->arena, output), name);
  claim_output(job, path);
  write_file(job, path, text, strlen(text));
}

static int run_compile(Job *job, CommandLine *line) {
  BuildOptions dumps = {0};
  choose_dumps(job, line, &dumps);
  CompileRequest request = {line->operands.items[0],
                            line->operands.items[1],
                            .num_warps = (int)option_integer(job, line, "num-warps", 1, 32, 4),
                            .num_stages = (int)option_integer(job, line, "num-stages", 0, 32, 0),
                            .cluster = (int)option_integer(job, line, "cluster", 1, TARGET_MAX_CLUSTER, 1),
                            .fuse = option_given(line, "fuse"),
                            .reads_environment = true,
                            .keep_remarks = option_given(line, "remarks"),
                            .keep_ir = dumps.emit_ir,
                            .keep_passes = dumps.emit_passes,
                            .keep_llvm = dumps.emit_llvm};
  request.target = choose_target(job, option_text(line, "target", "sm_90a"));
  Strings folders = option_values(job, line, "include");
  FOR_EACH (folder, folders) {
    if (!is_folder(*folder)) fail(job, NOWHERE, "-I %s: there is no such folder", *folder);
    PUSH(job->arena, request.import_folders, *folder);
  }
  PUSH(job->arena, request.import_folders, templates_folder(job));
  define_globals(job, &request, option_values(job, line, "define"));
  bind_signature(job, &request, option_text(line, "signature", NULL));

  CompiledKernel kernel = compile_kernel(job, &request);
  if (kernel.disjoint.count && !option_given(line, "disjoint")) {
    request.may_overlap = true;
    kernel = compile_kernel(job, &request);
  }
  const char *output = option_text(line, "output", NULL);
  claim_output(job, output);
  write_dump(job, output, "ir", kernel.ir);
  write_dump(job, output, "ll", kernel.llvm);
  write_file(job, output, kernel.ptx, strlen(kernel.ptx));
  print_launch(&request, &kernel);
  if (request.keep_remarks) printf("remarks:\n");
  print_remarks(job->arena, &kernel.remarks);
  return 0;
}

const Command COMPILE_COMMAND = {
    "compile", "FILE KERNEL", 2, 2, "Compile one Triton kernel to PTX, and print how to launch it",
    OPTIONS,   run_compile};
