// What goes into each hash. Tuning files and logs store them, so a change here makes every result stale.
#include "tune/hashes.h"

#include "support/hash.h"

#include <inttypes.h>

const char *hash_name(Arena *arena, uint64_t hash) {
  return arena_format(arena, "%016" PRIx64, hash);
}

static uint64_t hash_expressions(Arena *arena, uint64_t hash, const Expr *const *expressions, size_t count) {
  for (size_t i = 0; i < count; i++)
    hash = hash_text(hash, expressions[i] ? expression_text(arena, expressions[i]) : "");
  return hash;
}

static uint64_t hash_definitions(Arena *arena, uint64_t hash, Definitions definitions) {
  FOR_EACH (definition, definitions)
    hash = hash_expressions(arena, hash_text(hash, definition->name), &definition->value, 1);
  return hash;
}

static uint64_t hash_launch(Arena *arena, uint64_t hash, const Launch *launch) {
  const Expr *parts[] = {launch->when,          launch->grid[0],    launch->grid[1], launch->grid[2],
                         launch->num_warps,     launch->num_stages, launch->cluster, launch->min_blocks,
                         launch->max_registers, launch->dependent,  launch->list};
  hash = hash_expressions(arena, hash_text(hash, launch->function), parts, COUNT_OF(parts));
  hash = hash_expressions(arena, hash, &launch->fuse, launch->fuse != NULL);
  hash = hash_expressions(arena, hash, launch->chunks.items, launch->chunks.count);
  FOR_EACH (value, launch->values)
    hash = hash_expressions(arena, hash_text(hash, value->name) + value->kind,
                            (const Expr *[]){value->value, value->dtype}, 2);
  return hash;
}

uint64_t source_of(Arena *arena, const Instance *instance, const Candidate *candidate) {
  const Variant *variant = candidate->variant;
  uint64_t hash = hash_bytes(HASH_START, &candidate->source_hash, sizeof candidate->source_hash);
  FOR_EACH (constant, instance->constants)
    hash = hash_text(hash_text(hash, constant->name), constant_text(arena, constant->value));
  hash =
      hash_definitions(arena, hash_definitions(arena, hash, instance->kernel->op->definitions), variant->definitions);
  hash = hash_expressions(arena, hash, &variant->guard, 1);
  FOR_EACH (piece, variant->workspace)
    hash = hash_expressions(arena, hash_expressions(arena, hash, &piece->dtype, 1), piece->shape.items,
                            piece->shape.count);
  FOR_EACH (launch, variant->launches) hash = hash_launch(arena, hash, launch);
  return hash;
}

static uint64_t hash_program(uint64_t hash, Program program) {
  return hash_text(hash, program.text ? program.text : "");
}

uint64_t code_of(const BundleModel *model, const BundleVariant *variant) {
  uint64_t hash = HASH_START;
  FOR_EACH (piece, variant->workspace) hash = hash_program(hash, piece->bytes);
  FOR_EACH (launch, variant->launches) {
    Blob ptx = model->modules.items[launch->module].ptx;
    uint32_t numbers[] = {launch->threads, launch->cluster, launch->shared_bytes, launch->dependent,
                          launch->list_capacity};
    hash = hash_program(hash_bytes(hash_bytes(hash, ptx.data, ptx.size), numbers, sizeof numbers), launch->condition);
    for (size_t i = 0; i < COUNT_OF(launch->grid); i++) hash = hash_program(hash, launch->grid[i]);
    FOR_EACH (parameter, launch->parameters)
      hash = hash_program(hash_bytes(hash + parameter->kind, &parameter->index, sizeof parameter->index),
                          parameter->value);
  }
  return hash;
}

static uint64_t hash_node(Arena *arena, uint64_t hash, const Yaml *node) {
  return hash_text(hash, node ? yaml_format(arena, node) : "");
}

uint64_t hash_reference(Arena *arena, const Contest *contest) {
  return hash_node(arena, contest->entries.items[contest->reference].source, contest->subject->compare);
}

uint64_t hash_example(Arena *arena, const Example *example) {
  uint64_t hash =
      hash_node(arena, hash_bytes(HASH_START, &example->seed, sizeof example->seed), example->subject->compare);
  FOR_EACH (operand, example->operands) {
    hash = hash_node(arena, hash_bytes(hash_text(hash, operand->name), operand->shape, sizeof operand->shape),
                     operand->value);
    if (operand->stored) hash = hash_bytes(hash, operand->stored->data, operand->stored->size);
  }
  for (size_t i = 0; i < example->subject->signature->arguments.count; i++)
    hash = hash_bytes(hash, &example->scalars[i].integer, sizeof(int64_t));
  FOR_EACH (symbol, example->scope->symbols) hash = hash_bytes(hash, &symbol->constant.integer, sizeof(int64_t));
  const Case *example_case = example->example_case;
  return example_case ? hash_node(arena, hash_node(arena, hash, example_case->prepare), example_case->rotate) : hash;
}
