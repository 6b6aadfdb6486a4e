// Runs the files under cases/. In them, a line that starts with `#=` compiles the file's kernel `NAME`, and the lines
// after it say what must come out:
//
//   #= NAME x=*f32:16 n=i32:8 table=i64[40] m=map:bf16:64x128 SIZE=64 warps=4 target=sm_80 cluster=2 min_blocks=2
//   #  ptx 2: ld.global.v4         exactly twice in the PTX; `ir` likewise, and without a count at least once
//   #  shared: 128                 bytes of shared memory
//   #  error: 3:5: error: text     compiling fails with this, lines counting from the `#=`
//
// A line `#---` starts a new file, for mistakes that spoil a whole one. Where there is a ptxas, all PTX is assembled.
#include "compiler/compile.h"
#include "rig.h"
#include "support/file.h"

#include <glob.h>
#include <stdlib.h>

static const char IMPORTS[] = "import triton\nimport triton.language as tl\nimport tilecast.language as tc\n";
enum { IMPORT_LINES = 3 };

typedef struct {
  CompileRequest request;
  CompiledKernel compiled;
  const char *error;
  int line;
} Case;

static Binding read_binding(const char *name, char *text) {
  Binding binding = {name, BINDING_SCALAR};
  if (strchr(text, '[')) binding.kind = BINDING_ARRAY;
  if (*text == '*') binding.kind = BINDING_POINTER;
  char *suffix = text + strcspn(text, ":[");
  *(*suffix == '[' ? &binding.length : &binding.divisor) = *suffix ? strtol(suffix + 1, NULL, 10) : 0;
  *suffix = 0;
  if (dtype_parse(text + (*text == '*'), &binding.dtype)) return binding;
  return (Binding){name, BINDING_CONSTANT, {CONSTANT_INTEGER, .integer = strtol(text, NULL, 10)}};
}

// "bf16:64x128" is a map with that box over an aligned tensor, and is followed by the tensor's parts.
static void read_tensor_map(Arena *arena, const char *name, char *text, Bindings *bindings) {
  Binding map = {name, BINDING_TENSOR_MAP};
  dtype_parse(strtok_r(text, ":", &text), &map.dtype);
  for (char *size; (size = strtok_r(text, "x", &text));)
    map.box[map.rank++] = (int)strtol(size, NULL, 10);
  PUSH(arena, *bindings, map);
  PUSH(arena, *bindings, (Binding){"", BINDING_POINTER, .dtype = map.dtype, .divisor = 16});
  for (int i = 1; i < 2 * map.rank; i++)
    PUSH(arena, *bindings, (Binding){"", BINDING_SCALAR, .dtype = DTYPE_I64, .divisor = 16});
  PUSH(arena, *bindings, (Binding){"", BINDING_CONSTANT, {CONSTANT_INTEGER, .integer = 1}});
}

static CompileRequest read_request(Rig *rig, const char *path, char *line) {
  Job job = {rig->arena};
  CompileRequest request = {path, strtok_r(line, " ", &line), .target = find_target(&job, "sm_90a", NOWHERE),
                            .num_warps = 4, .keep_ir = true};
  PUSH(rig->arena, request.import_folders, rig_source_path(rig, "templates"));
  Bindings bindings = {0};
  for (char *name; (name = strtok_r(line, " =", &line));) {
    char *value = strtok_r(line, " ", &line);
    int number = (int)strtol(value, NULL, 10);
    if (same_text(name, "target"))
      request.target = find_target(&job, value, NOWHERE);
    else if (same_text(name, "warps"))
      request.num_warps = number;
    else if (same_text(name, "stages"))
      request.num_stages = number;
    else if (same_text(name, "cluster"))
      request.cluster = number;
    else if (same_text(name, "min_blocks"))
      request.min_blocks = number;
    else if (same_text(name, "max_registers"))
      request.max_registers = number;
    else if (same_text(name, "dependent"))
      request.dependent = number;
    else if (same_text(name, "fuse"))
      request.fuse = number;
    else if (strncmp(value, "map:", 4) == 0)
      read_tensor_map(rig->arena, name, value + 4, &bindings);
    else
      PUSH(rig->arena, bindings, read_binding(name, value));
  }
  request.bindings = bindings;
  return request;
}

static void compile(Job *job, void *data) {
  Case *test = data;
  test->compiled = compile_kernel(job, &test->request);
}

static bool assembles(Rig *rig, const Case *test) {
  enum { NOT_FOUND = 127 };
  const char *path = rig_write(rig, "kernel.ptx", test->compiled.ptx);
  // NOLINTNEXTLINE(cert-env33-c): the paths are the rig's own
  int status =
      system(arena_format(rig->arena, "command -v ptxas >/dev/null || exit %d; ptxas -O0 -arch=%s '%s' -o /dev/null",
                          NOT_FOUND, test->request.target->name, path));
  return !status || WEXITSTATUS(status) == NOT_FOUND;
}

static long occurrences(const char *text, const char *part) {
  long count = 0;
  for (; text && (text = strstr(text, part)); text++)
    count++;
  return count;
}

// The dump's comments quote the template.
static const char *without_comments(Arena *arena, const char *dump) {
  Text text = {arena};
  Strings lines = split_text(arena, dump, "\n");
  FOR_EACH (line, lines)
    if ((*line)[strspn(*line, " ")] != '#') text_format(&text, "%s\n", *line);
  return text.data;
}

static bool holds(Rig *rig, const Case *test, const char *check) {
  const char *wanted = strstr(check, ": ") + 2;
  if (strncmp(check, "error", 5) == 0) {
    char *rest;
    long line = strtol(wanted, &rest, 10);
    return test->error &&
           strstr(test->error, *rest == ':' ? arena_format(rig->arena, ":%ld%s", test->line + line, rest) : wanted);
  }
  if (test->error) return false;
  if (strncmp(check, "shared", 6) == 0) return test->compiled.shared_bytes == strtoul(wanted, NULL, 10);
  const char *count = check + strcspn(check, " :");
  long found =
      occurrences(*check == 'i' ? without_comments(rig->arena, test->compiled.ir) : test->compiled.ptx, wanted);
  return *count == ':' ? found > 0 : found == strtol(count, NULL, 10);
}

static int run_part(Rig *rig, const char *name, char *text) {
  const char *path = rig_write(rig, "case.tl", arena_format(rig->arena, "%s%s", IMPORTS, text));
  Case test = {0};
  int failures = 0, number = IMPORT_LINES;
  for (char *line; (line = strsep(&text, "\n")); number++) {
    if (strncmp(line, "#= ", 3) == 0) {
      Job job = {rig->arena};
      test = (Case){read_request(rig, path, line + 3), .line = number + 1};
      if (!job_try(&job, compile, &test))
        test.error = job.error;
      else if (!assembles(rig, &test)) {
        print_error("%s: ptxas refuses %s\n", name, test.request.kernel);
        failures++;
      }
    } else if (strncmp(line, "#  ", 3) == 0 && !holds(rig, &test, line + 3)) {
      const char *shown = getenv("TILECAST_TEST_SHOW") ? test.compiled.ptx : "";
      print_error("%s: %s fails '%s'\n%s\n", name, test.request.kernel, line + 3, test.error ? test.error : shown);
      failures++;
    }
  }
  return failures;
}

static void every_case_holds(void **state) {
  Rig *rig = *state;
  Job job = {rig->arena};
  glob_t files;
  assert_int_equal(glob(rig_source_path(rig, "tests/compiler/cases/*.tl"), 0, NULL, &files), 0);
  int failures = 0;
  for (size_t i = 0; i < files.gl_pathc; i++) {
    char *part = arena_string(rig->arena, read_source(&job, files.gl_pathv[i], 1 << 20, NOWHERE)->text);
    for (char *next; part; part = next) {
      if ((next = strstr(part, "\n#---"))) *next++ = 0;
      failures += run_part(rig, strrchr(files.gl_pathv[i], '/') + 1, part);
    }
  }
  globfree(&files);
  assert_int_equal(failures, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_case_holds)};
  return cmocka_run_group_tests(tests, rig_setup_simulator, rig_teardown);
}
