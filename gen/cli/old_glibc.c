// Keeps the command to glibc 2.34, so that a wheel from Debian 12 also runs on Ubuntu 22.04, as in vLLM's images.
//
// That system's static LLVM calls arc4random, which came with glibc 2.36. It wants no more of it than a seed.
#include <stdint.h>
#include <sys/random.h>

uint32_t arc4random(void);

uint32_t arc4random(void) {
  uint32_t number = 0;
  return getentropy(&number, sizeof number) == 0 ? number : 0;
}
