// Branches, traps, and calls of vprintf.
#include "sim/check/address.h"
#include "sim/check/overlap.h"

#include <stdio.h>

enum { MAX_FORMAT = 1024, MAX_OUTPUT = 4096, MAX_CONVERSION = 16 };

typedef struct {
  Warp *warp;
  int lane;
  uint64_t arguments; // The generic address of the next one.
  uint32_t count;
  size_t length;
  char text[MAX_OUTPUT];
} Printer;

static uint64_t read_value(Printer *printer, Space space, uint64_t address, uint32_t size) {
  uint64_t value = 0;
  sim_read(printer->warp, printer->lane, sim_locate(printer->warp, printer->lane, (Access){space, address, size, size}),
           &value, size);
  return value;
}

static void read_string(Printer *printer, uint64_t address, char *text) {
  size_t length = 0;
  while (length < MAX_FORMAT - 1 && (text[length] = (char)read_value(printer, SPACE_GENERIC, address + length, 1)))
    length++;
  text[length] = 0;
}

static uint64_t next_argument(Printer *printer, uint32_t size) {
  printer->arguments = round_up(printer->arguments, size) + size;
  printer->count++;
  return read_value(printer, SPACE_GENERIC, printer->arguments - size, size);
}

static void append(Printer *printer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int added = vsnprintf(printer->text + printer->length, MAX_OUTPUT - printer->length, format, arguments);
  va_end(arguments);
  if (added > 0)
    printer->length += (size_t)added < MAX_OUTPUT - printer->length ? (size_t)added : MAX_OUTPUT - 1 - printer->length;
}

static void append_integer(Printer *printer, const char *format, bool sign, int bits) {
  uint64_t value = next_argument(printer, bits == 64 ? 8 : 4) << (64 - bits);
  append(printer, format, sign ? (long long)value >> (64 - bits) : (long long)(value >> (64 - bits)));
}

// The length of a conversion's flags, width and precision. The host's printf gets at most three digits of each.
static size_t measure_prefix(const char *start) {
  size_t flags = 1 + strspn(start + 1, "-+ #0");
  size_t width = strspn(start + flags, "0123456789");
  size_t length = flags + width;
  size_t precision = start[length] == '.' ? 1 + strspn(start + length + 1, "0123456789") : 0;
  return flags <= 5 && width <= 3 && precision <= 4 ? length + precision : 0;
}

// Returns where the format goes on. What is no known conversion is printed as it stands.
static const char *append_conversion(Printer *printer, const char *start) {
  size_t prefix = measure_prefix(start);
  size_t sizes = strspn(start + prefix, "hl");
  char letter = start[prefix + sizes], format[MAX_CONVERSION + 4], text[MAX_FORMAT];
  if (!prefix || !letter || !strchr("diouxXcsfFeEgGaAp", letter)) {
    append(printer, "%%");
    return start + 1 + (start[1] == '%');
  }
  bool integer = strchr("diouxX", letter);
  (void)snprintf(format, sizeof format, "%.*s%s%c", (int)prefix, start, integer ? "ll" : "", letter);
  if (integer) {
    int bits = 32;
    if (sizes) bits = sizes == 1 ? 16 : 8; // h or hh
    if (sizes && start[prefix] == 'l') bits = 64;
    append_integer(printer, format, letter == 'd' || letter == 'i', bits);
  } else if (letter == 'c') {
    append(printer, format, (int)next_argument(printer, 4));
  } else if (letter == 'p') {
    append(printer, format, (void *)(uintptr_t)next_argument(printer, 8));
  } else if (letter == 's') {
    read_string(printer, next_argument(printer, 8), text);
    append(printer, format, text);
  } else {
    append(printer, format, as_double(next_argument(printer, 8)));
  }
  return start + prefix + sizes + 1;
}

// The slots are offsets in the frame: of the result if there is one, of the format and of the arguments.
HANDLER(print) {
  const SimLaunch *launch = warp->machine->launch;
  FOR_LANES(mask) {
    Printer printer = {warp, lane};
    char format[MAX_FORMAT];
    printer.arguments = read_value(&printer, SPACE_LOCAL, op->operands[op->slots - 1], 8);
    read_string(&printer, read_value(&printer, SPACE_LOCAL, op->operands[op->slots - 2], 8), format);
    for (const char *next = format; *next;) {
      if (*next == '%')
        next = append_conversion(&printer, next);
      else
        append(&printer, "%c", *next++);
    }
    if (launch->print) launch->print(launch->print_context, printer.text);
    if (op->slots == 3)
      sim_write(warp, lane, sim_locate(warp, lane, (Access){SPACE_LOCAL, op->operands[0], 4, 4, true}), &printer.count,
                4);
  }
}

static bool prepare_print(Op *op) {
  return op->slots == op->given && op->lists[op->given - 2] == 2;
}

HANDLER(trap) {
  sim_fault(warp, first_lane(mask), SIM_TRAP, "the kernel trapped");
}

HANDLER(sleep_briefly) {
  warp->yields = true;
}

HANDLER(wait_for_predecessor) {
  sim_wait_for_predecessor(warp);
}

HANDLER(launch_dependents) {
  sim_release_dependents(warp);
}

const Instruction sim_control_instructions[] = {
    {"bra.uni?", "b", NULL, FLOW_BRANCH},
    {"brx.idx.uni?", "ib", NULL, FLOW_TABLE},
    {"ret|exit.uni?", "", NULL, FLOW_EXIT},
    {"call.uni?", "fcf", print, .prepare = prepare_print},
    {"call.uni?", "cf", print, .prepare = prepare_print},
    {"trap|brkpt", "", trap},
    {"nanosleep.u32", "t", sleep_briefly, FLOW_POLL},
    {"griddepcontrol.wait", "", wait_for_predecessor},
    {"griddepcontrol.launch_dependents", "", launch_dependents},
    {0},
};
