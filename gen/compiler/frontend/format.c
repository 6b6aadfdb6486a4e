// Evaluates f-strings. They may hold PTX, so a field's format is either followed or refused.
#include "compiler/frontend/interpreter.h"

#include <inttypes.h>
#include <stdlib.h>

enum { WIDEST_FIELD = 400 };

// format = ("<" | ">")? "#"? "0"? width? ("." precision)? type?
typedef struct {
  char align, type;
  bool prefixed, zeros;
  long width, precision;
} Format;

static bool skip_character(const char **next, char wanted) {
  bool found = **next == wanted;
  *next += found;
  return found;
}

static long read_count(const char **next) {
  size_t digits = strspn(*next, "0123456789");
  long count = digits ? strtol(*next, NULL, 10) : 0;
  *next += digits;
  return count;
}

static bool parse_format(const char *next, Format *format) {
  if (*next == '<' || *next == '>') format->align = *next++;
  format->prefixed = skip_character(&next, '#');
  format->zeros = skip_character(&next, '0');
  format->width = read_count(&next);
  format->precision = skip_character(&next, '.') ? read_count(&next) : -1;
  if (*next) format->type = *next++;
  return !*next && format->width <= WIDEST_FIELD && format->precision <= WIDEST_FIELD;
}

// The text before any padding, or null if the format does not suit the object.
static const char *unpadded_text(Arena *arena, Object object, Format format) {
  bool has_precision = format.precision >= 0;
  int precision = has_precision ? (int)format.precision : 6;
  if (!format.type || format.type == 's') return has_precision || format.prefixed ? NULL : object_text(arena, object);
  if (format.type == 'x' || format.type == 'X' || format.type == 'd') {
    if (!is_whole_number(object) || has_precision) return NULL;
    if (format.type == 'd') return object_text(arena, integer_object(object.integer));
    if (object.integer < 0 || object.integer > UINT64_MAX) return NULL;
    uint64_t bits = (uint64_t)object.integer;
    if (format.type == 'x') return arena_format(arena, "%s%" PRIx64, format.prefixed ? "0x" : "", bits);
    return arena_format(arena, "%s%" PRIX64, format.prefixed ? "0X" : "", bits);
  }
  if (!is_number(object) || format.prefixed) return NULL;
  if (format.type == 'f') return arena_format(arena, "%.*f", precision, as_double(object));
  if (format.type == 'e') return arena_format(arena, "%.*e", precision, as_double(object));
  return format.type == 'g' ? arena_format(arena, "%.*g", precision, as_double(object)) : NULL;
}

static const char *field_text(Interpreter *self, const Node *field) {
  Object object = known(paid_for(self, eval(self, field->first)));
  Format format = {0};
  const char *text = parse_format(field->text, &format) ? unpadded_text(self->arena, object, format) : NULL;
  if (!text || (format.zeros && (format.align || !is_number(object))))
    FAIL(self, "the format ':%s' is not supported for %s", field->text, DESCRIBE(self, object));
  int width = (int)format.width;
  int missing = width - (int)strlen(text);
  if (format.zeros && missing > 0) {
    // The zeros go after a sign or a "0x".
    int lead = format.prefixed && format.type != 'd' ? 2 : *text == '-';
    return arena_format(self->arena, "%.*s%0*d%s", lead, text, missing, 0, text + lead);
  }
  bool to_the_left = format.align ? format.align == '<' : !is_number(object);
  return arena_format(self->arena, "%*s", to_the_left ? -width : width, text);
}

Object eval_format(Interpreter *self, const Node *node) {
  Text text = {self->arena};
  FOR_EACH (piece, node->items) {
    take_step(self);
    const char *part = (*piece)->kind == NODE_FIELD ? field_text(self, *piece) : (*piece)->text;
    extend_string(self, &text, paid_for(self, string_object(part)).string);
  }
  return string_object(text_string(&text));
}
