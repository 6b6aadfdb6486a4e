// Writes, reads and merges logs.
#include "tune/log.h"

#include "support/file.h"
#include "support/text.h"
#include "timing/timing.h"
#include "tune/hashes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define LARGEST_LOG ((size_t)1 << 30)
// Every line begins so, which tells a damaged log from a file of another kind.
#define RECORD_START "{\"version\":"

static const char *const KEY_FIELDS[] = {"gpu", "target", "kernel", "specialisation", "candidate", "case", "shape"};

static const char *key_of(Arena *arena, const json_t *record) {
  Text key = {arena};
  for (size_t i = 0; i < COUNT_OF(KEY_FIELDS); i++)
    text_format(&key, "%s\n", json_text_at(record, KEY_FIELDS[i]));
  return key.data;
}

static Status status_of(const json_t *record) {
  for (Status status = 0; status < STATUS_COUNT; status++)
    if (same_text(json_text_at(record, "status"), STATUS_NAMES[status])) return status;
  return STATUS_UNKNOWN;
}

static int64_t integer_at(const json_t *record, const char *key) {
  return json_integer_value(json_object_get(record, key));
}

static bool is_record(const json_t *record) {
  for (size_t i = 0; i < COUNT_OF(KEY_FIELDS); i++)
    if (!json_is_string(json_object_get(record, KEY_FIELDS[i]))) return false;
  return integer_at(record, "version") > 0 && status_of(record) != STATUS_UNKNOWN && integer_at(record, "round") >= 0 &&
         integer_at(record, "round") < TIMING_ROUNDS && json_number_value(json_object_get(record, "time")) >= 0;
}

static void note_machine(Arena *arena, Log *log, const json_t *record) {
  Machine machine = {json_text_at(record, "gpu"), json_text_at(record, "target"), (int)integer_at(record, "capability"),
                     (int)integer_at(record, "driver")};
  FOR_EACH (known, log->machines)
    if (same_text(known->gpu, machine.gpu) && same_text(known->target, machine.target)) {
      *known = machine;
      return;
    }
  PUSH(arena, log->machines, machine);
}

// Returns false if the log already holds the very same record.
static bool index_record(Arena *arena, Log *log, json_t *record) {
  const char *key = key_of(arena, record);
  if (!json_object_get(log->records, key)) json_object_set_new(log->records, key, json_array());
  json_t *list = json_object_get(log->records, key);
  for (size_t i = 0; i < json_array_size(list); i++)
    if (json_equal(json_array_get(list, i), record)) return false;
  json_array_append(list, record);
  note_machine(arena, log, record);
  return true;
}

static void append_line(Job *job, const Log *log, const char *text) {
  if (dprintf(log->file, "%s\n", text) < 0) fail(job, NOWHERE, "cannot write %s: %s", log->path, strerror(errno));
}

static void append_record(Job *job, const Log *log, const json_t *record) {
  append_line(job, log, json_to_text(job->arena, record, JSON_COMPACT | JSON_REAL_PRECISION(TIME_DIGITS)));
}

// A kill may have cut the first line short, so any start of RECORD_START will do.
static bool begins_as_log(const Source *source) {
  size_t length = strcspn(source->text, "\n");
  if (length > strlen(RECORD_START)) length = strlen(RECORD_START);
  return length ? strncmp(source->text, RECORD_START, length) == 0 : !source->size;
}

static void read_records(Job *job, Log *log, const Source *source, bool append) {
  if (!begins_as_log(source)) fail(job, (Location){source}, "this is no log of tilecast tune");
  const char *end = source->text + source->size;
  int number = 1;
  for (const char *line = source->text, *stop; line < end; line = stop + 1, number++) {
    stop = memchr(line, '\n', end - line);
    if (!stop) stop = end;
    json_t *record = json_keep(job->arena, json_loadb(line, stop - line, 0, NULL));
    if (integer_at(record, "version") > LOG_VERSION)
      fail(job, (Location){source, number, 1}, "this record was written by a newer tilecast");
    if (!is_record(record))
      log->damaged += stop > line;
    else if (index_record(job->arena, log, record) && append)
      append_record(job, log, record);
  }
}

Log *parse_log(Job *job, const Source *source) {
  Log *log = NEW_WITH(job->arena, Log, source->path, -1, json_keep(job->arena, json_object()));
  read_records(job, log, source, false);
  return log;
}

static void close_log(void *log) {
  close(((Log *)log)->file);
}

Log *open_log(Job *job, const char *path) {
  const Source *source = is_file(path) ? read_source(job, path, LARGEST_LOG, NOWHERE) : &(Source){path, ""};
  Log *log = parse_log(job, source);
  log->file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (log->file < 0) fail(job, NOWHERE, "cannot write %s: %s", path, strerror(errno));
  arena_defer(job->arena, close_log, log);
  // What a kill tore off must not spoil the next record too.
  if (source->size && source->text[source->size - 1] != '\n') append_line(job, log, "");
  return log;
}

void merge_log(Job *job, Log *log, const char *path) {
  read_records(job, log, read_source(job, path, LARGEST_LOG, NOWHERE), true);
}

static void set_text(json_t *record, const char *key, const char *text) {
  json_object_set_new(record, key, json_any_text(text));
}

// A record without its result. What a candidate was compared with is part of its input.
static json_t *start_record(Arena *arena, const Sweep *sweep, const Task *task, const Config *config, size_t index) {
  const Workload *workload = &task->workloads.items[index];
  Machine machine = sweep->machine;
  uint64_t input = workload->hash ^ reference_code(task);
  json_t *record = json_pack("{si ss si si ss}", "version", LOG_VERSION, "gpu", machine.gpu, "capability",
                             machine.capability, "driver", machine.driver, "target", machine.target);
  set_text(record, "kernel", task->subject->kernel_name);
  set_text(record, "specialisation", task->instance->signature.label);
  set_text(record, "candidate", config->candidate.name);
  set_text(record, "source", hash_name(arena, config->code));
  set_text(record, "case", workload->origin);
  set_text(record, "shape", shape_text(arena, workload->shape));
  set_text(record, "input", hash_name(arena, input));
  return json_keep(arena, record);
}

void log_result(Job *job, Log *log, const Sweep *sweep, const Task *task, const Config *config, size_t workload) {
  const Result *result = &config->results[workload];
  json_t *record = start_record(job->arena, sweep, task, config, workload);
  set_text(record, "status", STATUS_NAMES[result->status]);
  if (result->reason) set_text(record, "reason", result->reason);
  if (result->status == STATUS_OK && result->rounds) {
    json_object_set_new(record, "round", json_integer(result->rounds - 1));
    json_object_set_new(record, "time", json_real(result->times[result->rounds - 1]));
    set_text(record, "unit", time_unit(is_simulator(sweep->machine)));
  }
  append_record(job, log, record);
}

static json_t *records_of(Arena *arena, const Log *log, const json_t *record) {
  return json_object_get(log->records, key_of(arena, record));
}

bool log_mentions(Arena *arena, const Log *log, const Sweep *sweep, const Task *task, const Config *config) {
  for (size_t i = 0; i < task->workloads.count; i++)
    if (records_of(arena, log, start_record(arena, sweep, task, config, i))) return true;
  return false;
}

// A failure is never forgotten, whatever else a merged log says.
static void take_record(const json_t *record, Result *result) {
  if (result->status >= STATUS_WRONG || (result->status == STATUS_OK && status_of(record) == STATUS_SKIPPED)) return;
  int round = (int)integer_at(record, "round");
  result->status = status_of(record);
  result->reason = json_string_value(json_object_get(record, "reason"));
  if (!json_object_get(record, "time") || round > result->rounds) return;
  result->times[round] = json_number_value(json_object_get(record, "time"));
  result->rounds = round + 1;
}

static bool same_field(const json_t *first, const json_t *second, const char *key) {
  return same_text(json_text_at(first, key), json_text_at(second, key));
}

// Fills a result from those records that have the hashes of `wanted`.
static void take_records(const json_t *records, const json_t *wanted, const Task *task, Config *config,
                         size_t workload) {
  Result *result = &config->results[workload];
  for (size_t i = 0; i < json_array_size(records); i++) {
    const json_t *record = json_array_get(records, i);
    if (!same_field(record, wanted, "source") || !same_field(record, wanted, "input")) continue;
    // An old failure to compile says nothing of a candidate that compiles now.
    if (status_of(record) != STATUS_NO_CODE || config->candidate.error) take_record(record, result);
  }
  bool lacks_time = task->workloads.items[workload].timed && !result->rounds;
  if (result->status == STATUS_OK && lacks_time) result->status = STATUS_UNKNOWN;
  if (result->status == STATUS_NO_CODE) result->reason = config->candidate.error;
}

void resume_config(Arena *arena, const Log *log, Sweep *sweep, const Task *task, Config *config) {
  for (size_t workload = 0; workload < task->workloads.count; workload++) {
    const json_t *wanted = start_record(arena, sweep, task, config, workload);
    const json_t *records = records_of(arena, log, wanted);
    take_records(records, wanted, task, config, workload);
    if (config->results[workload].status != STATUS_UNKNOWN)
      sweep->resumed++;
    else if (records)
      sweep->stale++;
  }
}

void take_stale_results(Arena *arena, const Log *log, Sweep *sweep, const Task *task) {
  Result *reference = task->configs.items[task->last_default].results;
  for (size_t workload = 0; workload < task->workloads.count; workload++)
    if (reference[workload].status != STATUS_UNKNOWN) return;

  FOR_EACH (config, task->configs) {
    if (!config->scheduled || config->candidate.error) continue;
    for (size_t workload = 0; workload < task->workloads.count; workload++) {
      const json_t *records = records_of(arena, log, start_record(arena, sweep, task, config, workload));
      if (!records) continue;
      const json_t *latest = json_array_get(records, json_array_size(records) - 1);
      take_records(records, latest, task, config, workload);
      if (!config->stale_code) config->stale_code = json_text_at(latest, "source");
      sweep->uses_stale = true;
    }
  }
  // The operator may have gained cases since.
  for (size_t workload = 0; workload < task->workloads.count; workload++)
    if (reference[workload].status == STATUS_UNKNOWN && !task->workloads.items[workload].timed)
      reference[workload].status = STATUS_SKIPPED;
}
