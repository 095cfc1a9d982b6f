// What the methods share: reading the keys of a quantization_config. Each of these that can fail
// records an error that names the key.
#pragma once

#include "frontend/hugging_face/quantization/methods.h"

// Null if the key is absent or null.
const Tree *key_value(const Tree *map, const char *key);
// Whether it is given, and neither false nor empty.
bool key_is_set(const Tree *map, const char *key);
// Of the whole file if the value is null.
Span span_of_setting(const Quantization *q, const Tree *value);
bool fail_key(const Quantization *q, const Tree *value, const char *wanted);
bool refuse_if_set(const Quantization *q, const Tree *map, const char *key);

// These leave the result as it is if the key is not given.
bool key_flag(const Quantization *q, const Tree *map, const char *key, bool *flag);
bool key_bits(const Quantization *q, const Tree *map, const char *key, int *bits);
bool key_group(const Quantization *q, const Tree *map, const char *key, Scheme *scheme);
bool key_tile(const Quantization *q, const Tree *map, const char *key, Scheme *scheme);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
// The place of the key's value among the words, whatever its case: 0 if it is not given, and -1
// after an error.
int key_choice(const Quantization *q, const Tree *map, const char *key, const char *const *words);

// Records the keys of a map that have a value, and are not among the `known`, which spaces part.
void check_other_keys(Quantization *q, const Tree *map, const char *known);

// Whether it is null or a list of strings.
bool check_names(const Quantization *q, const Tree *list);
bool add_name(const Quantization *q, NameTable *table, NameSyntax syntax, const char *pattern,
              const Tree *given, const void *value);
bool read_exceptions(Quantization *q, const Tree *config, const char *key, NameSyntax syntax);

// Gives a scheme the name of integers with its bits.
void name_integers(const Quantization *q, Scheme *scheme, bool has_zero_point);

bool read_compressed_tensors(Quantization *q, const Tree *config);
