// Error messages, and the check of a caller's `struct_size`.
#include "bundle/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_STRUCT_BYTES = 4096 };

static _Thread_local char last_error[MOST_MESSAGE_BYTES];

const char *tilecast_last_error(void) {
  return last_error;
}

int tilecast_api_version(void) {
  return TILECAST_API_VERSION;
}

const char *tilecast_version(void) {
  return TILECAST_VERSION;
}

void set_last_error(const char *format, ...) {
  char text[sizeof last_error]; // An argument may be the previous message.
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  memcpy(last_error, text, strlen(text) + 1);
}

void message_add(Message *message, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message->text + message->size, sizeof message->text - message->size, format, arguments);
  va_end(arguments);
  message->size += strlen(message->text + message->size);
}

tilecast_status read_sized(void *to, size_t size, const void *from, const char *name) {
  memset(to, 0, size);
  if (!from) return TILECAST_OK;
  size_t given = *(const size_t *)from;
  if (given < sizeof given || given > MOST_STRUCT_BYTES)
    return REFUSE(TILECAST_ERROR_ARGUMENT, "set struct_size to sizeof(%s)", name);
  for (size_t i = size; i < given; i++)
    if (((const char *)from)[i])
      return REFUSE(TILECAST_ERROR_VERSION, "this %s sets a field that libtilecast %s lacks; upgrade the library", name,
                    TILECAST_VERSION);
  memcpy(to, from, given < size ? given : size);
  return TILECAST_OK;
}
