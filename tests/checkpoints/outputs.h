// What the tests of checkpoints share.
#pragma once

#include "support/file.h"

#define DATA "tests/checkpoints/data/"

Bytes data_file(const char *name);
// Runs the model on ids.npy, and holds its logits to those in data/NAME.npy.
void check_logits(const char *arguments, const char *name);
// Fails the test unless the status is 1 and the messages have the text.
void check_refused(const char *arguments, const char *text);
const char *total_of(const char *arguments, const char *figure);
