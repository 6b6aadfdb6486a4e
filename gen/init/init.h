// From a Hugging Face config to a model spec. All knowledge of models and operators is in the templates' models.yaml.
#ifndef TILECAST_INIT_INIT_H
#define TILECAST_INIT_INIT_H

#include "spec/spec.h"

typedef struct {
  const char *text;
  Strings notes; // Assumptions and omissions, which the text has as comments too.
} DraftSpec;

// The draft has been read back and planned, so its values suit its operators.
DraftSpec draft_spec(Job *job, const Source *config, const char *templates);

#endif
