// Line information, which maps profilers and the simulator's reports to the templates.
#include "compiler/nvptx/lowering.h"
#include "support/file.h"

// The C header omits this kind. With whole line tables the target says `debug`, and ptxas will not optimise.
static const int DIRECTIVES_ONLY = 3;

static const char *under_folder(const char *path, const char *folder) {
  size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

// The name does not depend on where the sources lie, and holds nothing that PTX would have to quote.
static LLVMMetadataRef describe_file(Lowering *self, const Source *source) {
  const CompileRequest *request = self->kernel->request;
  const char *relative = NULL;
  FOR_EACH (folder, request->import_folders)
    if (!relative) relative = under_folder(source->path, *folder);
  if (!relative) relative = under_folder(source->path, path_folder(self->arena, request->path));
  char *name = arena_string(self->arena, relative ? relative : path_name(source->path));
  for (char *next = name; *next; next++)
    if ((unsigned char)*next < ' ' || (unsigned char)*next > '~' || *next == '"' || *next == '\\') *next = '_';
  return LLVMDIBuilderCreateFile(self->debug, name, strlen(name), "", 0);
}

static void dispose_debug(void *debug) {
  LLVMDisposeDIBuilder(debug);
}

void start_line_information(Lowering *self) {
  static const char VERSION[] = "Debug Info Version";
  const Kernel *kernel = self->kernel;
  LLVMAddModuleFlag(self->module, LLVMModuleFlagBehaviorWarning, VERSION, strlen(VERSION),
                    LLVMValueAsMetadata(int32(self, LLVMDebugMetadataVersion())));
  self->debug = LLVMCreateDIBuilder(self->module);
  arena_defer(self->arena, dispose_debug, self->debug);
  LLVMMetadataRef file = describe_file(self, kernel->at.source);
  LLVMDWARFEmissionKind kind = DIRECTIVES_ONLY; // NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange)
  LLVMDIBuilderCreateCompileUnit(self->debug, LLVMDWARFSourceLanguageC, file, "", 0, true, "", 0, 0, "", 0, kind, 0,
                                 false, false, "", 0, "", 0);
  LLVMMetadataRef type = LLVMDIBuilderCreateSubroutineType(self->debug, file, NULL, 0, LLVMDIFlagZero);
  self->subprogram =
      LLVMDIBuilderCreateFunction(self->debug, file, self->entry, strlen(self->entry), "", 0, file, kernel->at.line,
                                  type, false, true, kernel->at.line, LLVMDIFlagZero, true);
  LLVMSetSubprogram(self->function, self->subprogram);
  PUSH(self->arena, self->scopes, (SourceScope){kernel->at.source, self->subprogram});
}

void set_line(Lowering *self, Location at) {
  LLVMMetadataRef scope = NULL;
  FOR_EACH (known, self->scopes)
    if (known->source == at.source) scope = known->scope;
  if (!scope) {
    scope = LLVMDIBuilderCreateLexicalBlockFile(self->debug, self->subprogram, describe_file(self, at.source), 0);
    PUSH(self->arena, self->scopes, (SourceScope){at.source, scope});
  }
  LLVMSetCurrentDebugLocation2(self->builder,
                               LLVMDIBuilderCreateDebugLocation(self->context, at.line, at.column, scope, NULL));
}
