// The commands, each defined in the file of its name.
#ifndef TILECAST_CLI_COMMANDS_H
#define TILECAST_CLI_COMMANDS_H

#include "cli/options.h"

extern const Command INIT_COMMAND;
extern const Command NEW_COMMAND;
extern const Command BUILD_COMMAND;
extern const Command INSPECT_COMMAND;
extern const Command CHECK_COMMAND;
extern const Command RUN_COMMAND;
extern const Command BENCH_COMMAND;
extern const Command TUNE_COMMAND;
extern const Command COMPILE_COMMAND, EMBED_COMMAND;

#endif
