// Writes, reads and merges logs.
#include "tune/log.h"

#include "support/file.h"
#include "support/text.h"
#include "timing/timing.h"
#include "tune/hashes.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define LARGEST_LOG ((size_t)1 << 30)
// Every line begins so, which tells a damaged log from a file of another kind.
#define RECORD_START "{\"version\":"

static const char *const KEY_FIELDS[] = {"gpu", "target", "kernel", "specialisation", "candidate", "case", "shape"};

static const char *key_of(Arena *arena, const json_t *record) {
  Text key = {arena};
  for (size_t i = 0; i < COUNT_OF(KEY_FIELDS); i++) text_format(&key, "%s\n", json_text_at(record, KEY_FIELDS[i]));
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

static void append_text(Job *job, const Log *log, const char *text) {
  for (size_t left = strlen(text); left;) {
    ssize_t written = write(log->file, text, left);
    if (written < 0) fail(job, NOWHERE, "cannot write %s: %s", log->path, strerror(errno));
    text += written, left -= (size_t)written;
  }
}

static void append_record(Job *job, const Log *log, const json_t *record) {
  append_text(job, log,
              arena_format(job->arena, "%s\n",
                           json_to_text(job->arena, record, JSON_COMPACT | JSON_REAL_PRECISION(TIME_DIGITS))));
}

static void read_records(Job *job, Log *log, const Source *source, bool append) {
  const char *end = source->text + source->size;
  size_t first_length = strcspn(source->text, "\n");
  if (strncmp(source->text, RECORD_START, first_length < strlen(RECORD_START) ? first_length : strlen(RECORD_START)) !=
          0 ||
      (source->size && !first_length))
    fail(job, (Location){source}, "this is no log of tilecast tune");
  int number = 1;
  for (const char *line = source->text, *stop; line < end; line = stop + 1, number++) {
    if (!(stop = memchr(line, '\n', end - line))) stop = end;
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
  Log *log = NEW(job->arena, Log);
  *log = (Log){source->path, -1, json_keep(job->arena, json_object())};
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
  if (source->size && source->text[source->size - 1] != '\n') append_text(job, log, "\n");
  return log;
}

void merge_log(Job *job, Log *log, const char *path) {
  read_records(job, log, read_source(job, path, LARGEST_LOG, NOWHERE), true);
}

// A record without its result. What a candidate was compared with is part of its input.
static json_t *start_record(Arena *arena, const Sweep *sweep, const Contest *contest, const Entry *entry,
                            size_t index) {
  const Station *station = &contest->stations.items[index];
  Machine machine = sweep->machine;
  return json_keep(arena,
                   json_pack("{si so si si ss ss so so ss so ss ss}", "version", LOG_VERSION, "gpu",
                             json_any_text(machine.gpu), "capability", machine.capability, "driver", machine.driver,
                             "target", machine.target, "kernel", contest->subject->kernel_name, "specialisation",
                             json_any_text(label_of(contest->instance)), "candidate",
                             json_any_text(entry->candidate.name), "source", hash_name(arena, entry->source), "case",
                             json_any_text(station->origin), "shape", shape_text(arena, station->shape), "input",
                             hash_name(arena, station->hash ^ contest->entries.items[contest->reference].source)));
}

void log_result(Job *job, Log *log, const Sweep *sweep, const Contest *contest, const Entry *entry, size_t station) {
  const Result *result = &entry->results[station];
  json_t *record = start_record(job->arena, sweep, contest, entry, station);
  json_object_set_new(record, "status", json_string(STATUS_NAMES[result->status]));
  if (result->reason) json_object_set_new(record, "reason", json_any_text(result->reason));
  if (result->status == STATUS_OK && result->rounds) {
    json_object_set_new(record, "round", json_integer(result->rounds - 1));
    json_object_set_new(record, "time", json_real(result->times[result->rounds - 1]));
    json_object_set_new(record, "unit", json_string(time_unit(is_simulator(sweep->machine))));
  }
  append_record(job, log, record);
}

bool log_mentions(Arena *arena, const Log *log, const Sweep *sweep, const Contest *contest, const Entry *entry) {
  for (size_t i = 0; i < contest->stations.count; i++)
    if (json_object_get(log->records, key_of(arena, start_record(arena, sweep, contest, entry, i)))) return true;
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

void resume_entry(Arena *arena, const Log *log, Sweep *sweep, const Contest *contest, Entry *entry) {
  for (size_t station = 0; station < contest->stations.count; station++) {
    const json_t *wanted = start_record(arena, sweep, contest, entry, station),
                 *list = json_object_get(log->records, key_of(arena, wanted));
    Result *result = &entry->results[station];
    for (size_t i = 0; i < json_array_size(list); i++) {
      const json_t *record = json_array_get(list, i);
      // A candidate that compiles now no longer has that excuse.
      if (same_text(json_text_at(record, "source"), json_text_at(wanted, "source")) &&
          same_text(json_text_at(record, "input"), json_text_at(wanted, "input")) &&
          (status_of(record) != STATUS_NO_CODE || entry->candidate.error))
        take_record(record, result);
    }
    if (result->status == STATUS_OK && contest->stations.items[station].timed && !result->rounds)
      result->status = STATUS_UNKNOWN;
    if (result->status == STATUS_NO_CODE) result->reason = entry->candidate.error;
    sweep->resumed += result->status != STATUS_UNKNOWN;
    sweep->stale += result->status == STATUS_UNKNOWN && list;
  }
}
