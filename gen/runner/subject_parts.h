// What the files that read a subject share.
#ifndef TILECAST_RUNNER_SUBJECT_PARTS_H
#define TILECAST_RUNNER_SUBJECT_PARTS_H

#include "runner/subject.h"

void check_argument_name(Job *job, const Subject *subject, const Yaml *key, bool results_only);
void read_rules(Job *job, Subject *subject);

#endif
