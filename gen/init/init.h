// From a Hugging Face config to a model spec. All knowledge of models is in models.yaml and families.yaml.
#ifndef TILECAST_INIT_INIT_H
#define TILECAST_INIT_INIT_H

#include "spec/spec.h"

typedef struct {
  const char *text;
  Strings notes; // What was left out and why, which the text has as comments too.
} DraftSpec;

// Each setting is NAME=VALUE. The draft has been read back and planned, so its values suit its operators.
DraftSpec draft_spec(Job *job, const Source *config, const char *templates, Strings settings);

#endif
