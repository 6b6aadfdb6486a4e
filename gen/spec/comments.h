// The comments of a YAML file, for a command that writes the file again.
#ifndef TILECAST_SPEC_COMMENTS_H
#define TILECAST_SPEC_COMMENTS_H

#include "support/job.h"

typedef struct {
  const char *text; // From the '#' to the end of the line.
  int line;
  bool trails; // It follows something else on its line.
} Comment;
typedef VECTOR(Comment) Comments;

// `source` is that of a tree which `yaml_parse` gave.
Comments yaml_comments(Job *job, const Source *source);

#endif
