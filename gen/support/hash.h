// FNV-1a, for telling contents apart. Stored files hold its results, so it never changes.
#ifndef TILECAST_SUPPORT_HASH_H
#define TILECAST_SUPPORT_HASH_H

#include <stdint.h>
#include <string.h>

#define HASH_START 0xCBF29CE484222325U

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
  for (size_t i = 0; i < size; i++)
    hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001B3U;
  return hash;
}

static inline uint64_t hash_number(uint64_t hash, uint64_t number) {
  return hash_bytes(hash, &number, sizeof number);
}

// Takes in the final zero, so that "a", "bc" and "ab", "c" differ.
static inline uint64_t hash_text(uint64_t hash, const char *text) {
  return hash_bytes(hash, text, strlen(text) + 1);
}

#endif
