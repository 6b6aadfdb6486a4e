// Hashes a candidate's launches. Expressions count as their bytecode, which has no names.
#include "build/fingerprint.h"

#include "build/stages.h"
#include "support/hash.h"

static uint64_t hash_program(uint64_t hash, Program program) {
  FOR_EACH (code, program.code) {
    uint8_t fields[] = {code->opcode, code->from_slot, code->argument, code->item};
    hash = hash_bytes(hash, fields, sizeof fields);
    hash = hash_number(hash, code->operand);
  }
  return hash_number(hash, program.code.count);
}

static uint64_t hash_pass(uint64_t hash, const BundlePass *pass) {
  hash = hash_number(hash, pass->kind);
  hash = hash_number(hash, pass->index);
  hash = hash_bytes(hash, &pass->real, sizeof pass->real);
  FOR_EACH (size, pass->shape)
    hash = hash_program(hash, *size);
  FOR_EACH (stride, pass->strides)
    hash = hash_program(hash, *stride);
  return hash_program(hash, pass->value);
}

static uint64_t hash_launch(uint64_t hash, const LoweredLaunch *lowered) {
  const BundleLaunch *launch = &lowered->packed;
  hash = hash_number(hash, launch->threads);
  hash = hash_number(hash, launch->cluster);
  hash = hash_number(hash, launch->dependent);
  hash = hash_number(hash, launch->list_capacity);
  hash = hash_program(hash, launch->condition);
  for (size_t i = 0; i < COUNT_OF(launch->grid); i++)
    hash = hash_program(hash, launch->grid[i]);
  FOR_EACH (pass, launch->passes)
    hash = hash_pass(hash, pass);
  if (lowered->callee) return hash;
  FOR_EACH (index, lowered->compilation->result.parameters) {
    const BundleParameter *parameter = &lowered->available.items[*index];
    hash = hash_number(hash, parameter->kind);
    hash = hash_number(hash, parameter->index);
    hash = hash_program(hash, parameter->value);
    FOR_EACH (axis, parameter->axes) {
      hash = hash_program(hash, axis->size);
      hash = hash_program(hash, axis->stride);
      hash = hash_number(hash, axis->box);
    }
  }
  return hash;
}

// All but the kernels' code.
static uint64_t hash_launches(const Lowered *lowered) {
  uint64_t hash = HASH_START;
  FOR_EACH (piece, lowered->packed.workspace)
    hash = hash_program(hash, piece->bytes);
  FOR_EACH (launch, lowered->launches)
    hash = hash_launch(hash, launch);
  return hash;
}

// A callee counts by its default variants, so that tuning it leaves its callers' hashes as they are.
static uint64_t hash_callee(Job *job, uint64_t hash, const PlannedKernel *callee, const Target *target) {
  const Instance *instance = callee->instances.items[0];
  FOR_EACH (candidate, instance->candidates) {
    if (candidate->target == target && !candidate->gpu && candidate->lowered)
      hash = hash_number(hash, fingerprint_code(job, instance, candidate));
  }
  return hash;
}

uint64_t fingerprint_code(Job *job, const Instance *instance, const Candidate *candidate) {
  uint64_t hash = hash_launches(candidate->lowered);
  FOR_EACH (launch, candidate->lowered->launches) {
    if (launch->callee)
      hash = hash_callee(job, hash, launch->callee, candidate->target);
    else
      hash = hash_number(hash, launch->compilation->result.hash);
  }
  if (!candidate->variant->guard) return hash;

  // The lowered guard will not do, since it includes a tuning rule's range.
  const ExprScope *scope = candidate_scope(job, instance, candidate);
  Exprs conditions = split_conjunction(job->arena, fold_expression(job, candidate->variant->guard, scope));
  FOR_EACH (condition, conditions)
    hash = hash_program(hash, compile_expression(job, *condition, scope));
  return hash;
}

uint64_t fingerprint_ptx(const Candidate *candidate) {
  uint64_t hash = hash_launches(candidate->lowered);
  FOR_EACH (launch, candidate->lowered->launches) {
    if (!launch->callee) {
      hash = hash_text(hash, launch->compilation->result.ptx);
      hash = hash_number(hash, launch->compilation->result.shared_bytes);
    } else if (launch->callee->callee_kind == CALLEE_PINNED) {
      const Candidate *pinned = launch->callee->instances.items[0]->candidates.items;
      hash = hash_number(hash, fingerprint_ptx(pinned));
      FOR_EACH (condition, pinned->lowered->packed.conditions)
        hash = hash_program(hash, *condition);
    } else {
      hash = hash_number(hash, (uintptr_t)launch->callee); // Calls with the same constants share one.
    }
  }
  return hash;
}
