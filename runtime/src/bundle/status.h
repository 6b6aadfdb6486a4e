// The calling thread's latest error message.
#ifndef TILECAST_STATUS_H
#define TILECAST_STATUS_H

#include "tilecast.h"

enum { MOST_MESSAGE_BYTES = 2048 };

// A message being put together. What does not fit is dropped.
typedef struct {
  size_t size;
  char text[MOST_MESSAGE_BYTES];
} Message;

__attribute__((cold, format(printf, 2, 3))) void message_add(Message *message, const char *format, ...);
__attribute__((cold, format(printf, 1, 2))) void set_last_error(const char *format, ...);

// Sets the message and gives the status. A macro, so that static analysis sees the value.
#define REFUSE(status, ...) (set_last_error(__VA_ARGS__), (status))
#define REFUSE_NO_MEMORY() REFUSE(TILECAST_ERROR_MEMORY, "the host is out of memory")

#define TRY(call)                                                  \
  do {                                                             \
    tilecast_status tried_ = (call);                               \
    if (__builtin_expect(tried_ != TILECAST_OK, 0)) return tried_; \
  } while (0)

// Copies a structure that the caller may have compiled with an older or a newer header. Null gives all zeros.
tilecast_status read_sized(void *to, size_t size, const void *from, const char *name);

#endif
