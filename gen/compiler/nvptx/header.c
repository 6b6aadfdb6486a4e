// Names a target in the first lines of a kernel's PTX. LLVM writes those for the target's base, since LLVM 19 knows
// neither Blackwell nor the later versions of PTX.
#include "compiler/compile.h"

#include <string.h>

const char *ptx_body(const char *ptx) {
  return strstr(ptx, ".address_size ");
}

const char *ptx_for_target(Arena *arena, const CompiledKernel *compiled, const Target *target) {
  const char *ptx = compiled->ptx;
  int comment_length = (int)(strstr(ptx, ".version ") - ptx);
  int version = compiled->ptx_version > target->ptx_version ? compiled->ptx_version : target->ptx_version;
  return arena_format(arena, "%.*s.version %d.%d\n.target %s\n%s", comment_length, ptx, version / 10, version % 10,
                      target->name, ptx_body(ptx));
}
