// One function for each library that writes a quantization_config. The schemes are those of the
// checkpoints that it saves.
#include "frontend/hugging_face/quantization/keys.h"

#include <strings.h>

static const Scheme f8_by_tensor = {"f8", KIND_FLOAT, 8, .scale_bits = 32};
static const Scheme f8_by_row = {"f8", KIND_FLOAT, 8, .tile_rows = 1, .scale_bits = 32};
static const Scheme f8_by_tile = {
    "f8", KIND_FLOAT, 8, .tile_rows = 128, .tile_columns = 128, .scale_bits = 32};
static const Scheme mxfp8 = {"mxfp8",        KIND_FLOAT,         8,
                             .tile_rows = 1, .tile_columns = 32, .scale_bits = 8};
static const Scheme mxfp4 = {"mxfp4",        KIND_FLOAT,         4,
                             .tile_rows = 1, .tile_columns = 32, .scale_bits = 8};
static const Scheme nvfp4 = {
    "nvfp4",         KIND_FLOAT,          4, .tile_rows = 1, .tile_columns = 16,
    .scale_bits = 8, .scales_per_f32 = -1};

static Scheme *copy_scheme(const Quantization *q, const Scheme *scheme) {
  return COPY_ARRAY(q->arena, Scheme, scheme, 1);
}

// transformers' models list these in _keep_in_fp32_modules, which all its quantisers spare.
#define KEPT_BY_TRANSFORMERS                                                                       \
  ".weights_proj", ".compressor.wkv", ".compressor.wgate", ".DenseReluDense.wo"
static const char *const spared_by_transformers[] = {KEPT_BY_TRANSFORMERS, NULL};
// A gate with one output cannot fill a word of AWQ's.
static const char *const spared_by_awq[] = {KEPT_BY_TRANSFORMERS, ".shared_expert_gate", NULL};
// GPTQModel's definitions of the models mark these, and ModelOpt's default configuration that.
static const char *const spared_by_gptq[] = {".shared_expert_gate", ".in_proj_ba", ".in_proj_b",
                                             ".in_proj_a", NULL};
static const char *const spared_by_modelopt[] = {".shared_expert_gate", NULL};

// transformers spares the output layer, unless it is given a list to take the place of that rule.
static bool read_skipped(Quantization *q, const Tree *config, const char *key) {
  q->spares_head = !key_value(config, key);
  q->spared = spared_by_transformers;
  return read_exceptions(q, config, key, NAMES_OF_TRANSFORMERS);
}

// Null after an error.
static const Scheme *read_modelopt_scheme(const Quantization *q, const Tree *map) {
  static const Scheme *const schemes[] = {&f8_by_tensor, &f8_by_row, &f8_by_tile, &mxfp8,
                                          &mxfp4,        &nvfp4,     &nvfp4};
  int choice = key_choice(q, map, "quant_algo",
                          WORDS("FP8", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO", "MXFP8", "MXFP4",
                                "NVFP4", "W4A16_NVFP4"));
  if (choice < 0) {
    return NULL;
  }
  Scheme scheme = *schemes[choice];
  if (scheme.scale_bits == 8 && !key_group(q, map, "group_size", &scheme)) {
    return NULL;
  }
  return scheme.tile_columns == schemes[choice]->tile_columns ? schemes[choice]
                                                              : copy_scheme(q, &scheme);
}

static bool read_modelopt_layers(Quantization *q, const Tree *config) {
  const Tree *layers = key_value(config, "quantized_layers");
  bool ok = !layers || layers->kind == TREE_MAP || fail_key(q, layers, "a map");
  for (const Tree *layer = tree_first(layers); ok && layer; layer = layer->next) {
    if (!key_value(layer, "quant_algo")) {
      return fail_key(q, layer, "a map with a \"quant_algo\"");
    }
    check_other_keys(q, layer, "quant_algo group_size");
    const Scheme *scheme = read_modelopt_scheme(q, layer);
    ok = scheme && add_name(q, &q->targets, NAMES_OF_MODELOPT, layer->key, layer, scheme);
  }
  return ok;
}

static bool read_modelopt(Quantization *q, const Tree *config) {
  if (string_equal(tree_get_string(config, "quant_algo"), "MIXED_PRECISION")) {
    if (!key_is_set(config, "quantized_layers")) {
      return fail_key(q, key_value(config, "quant_algo"),
                      "one format if there are no \"quantized_layers\"");
    }
  } else if (key_value(config, "quant_algo")) {
    q->linear = read_modelopt_scheme(q, config);
    if (!q->linear) {
      return false;
    }
  } else if (!refuse_if_set(q, config, "config_groups")) {
    return false;
  }
  // ModelOpt spares the output layer unless it is told otherwise, and not every file has a list.
  q->spares_head = !key_value(config, "ignore") && !key_value(config, "exclude_modules");
  q->spared = q->spares_head ? spared_by_modelopt : NULL;
  return read_modelopt_layers(q, config) &&
         read_exceptions(q, config, "ignore", NAMES_OF_MODELOPT) &&
         read_exceptions(q, config, "exclude_modules", NAMES_OF_MODELOPT);
}

static bool read_fp8(Quantization *q, const Tree *config) {
  // transformers takes tiles if the key is absent, and one scale for the tensor if it is null.
  Scheme *scheme =
      copy_scheme(q, tree_get(config, "weight_block_size") ? &f8_by_tensor : &f8_by_tile);
  int scales = key_choice(q, config, "scale_fmt", WORDS("float", "ue8m0"));
  if (scales < 0 || !key_tile(q, config, "weight_block_size", scheme)) {
    return false;
  }
  scheme->scale_bits = scales == 1 && scheme->tile_rows ? 8 : 32;
  q->linear = scheme;
  int experts = key_choice(q, key_value(config, "expert_dtype") ? config : q->root, "expert_dtype",
                           WORDS("fp8", "fp4"));
  q->experts = experts == 1 ? &mxfp4 : NULL;
  // ModelOpt may have quantised some layers of such a model again. Its list of exceptions then
  // names those that it left in FP8.
  return experts >= 0 && refuse_if_set(q, config, "modules_to_convert") &&
         read_skipped(q, config, "modules_to_not_convert") &&
         read_exceptions(q, config, "ignored_layers", NAMES_OF_TRANSFORMERS) &&
         read_modelopt_layers(q, config);
}

static bool read_fbgemm(Quantization *q, const Tree *config) {
  q->linear = &f8_by_row;
  return read_skipped(q, config, "modules_to_not_convert");
}

static bool read_mxfp4(Quantization *q, const Tree *config) {
  q->experts = &mxfp4;
  return read_skipped(q, config, "modules_to_not_convert");
}

static const Scheme grouped_integers = {
    .bits = 4, .word_bits = 32, .tile_rows = 1, .tile_columns = 128, .scale_bits = 16};

// Its checkpoints hold zero points and group indices even where these are all alike. Null after an
// error.
static const Scheme *read_gptq_scheme(const Quantization *q, const Tree *map, const Scheme *usual) {
  Scheme *scheme = copy_scheme(q, usual);
  if (!key_bits(q, map, "bits", &scheme->bits) || !key_group(q, map, "group_size", scheme)) {
    return NULL;
  }
  name_integers(q, scheme, true);
  scheme->zero_point_bits = scheme->bits;
  scheme->has_group_index = true;
  return scheme;
}

// Each key is a regular expression. After "-:" it spares modules, and otherwise it changes their
// scheme.
static bool read_gptq_rules(Quantization *q, const Tree *config, const Scheme *usual) {
  const Tree *rules = key_value(config, "dynamic");
  bool ok = !rules || rules->kind == TREE_MAP || fail_key(q, rules, "a map");
  for (const Tree *rule = tree_first(rules); ok && rule; rule = rule->next) {
    bool spares = string_starts_with(rule->key, "-:");
    bool has_sign = spares || string_starts_with(rule->key, "+:");
    const char *pattern = string_format(q->arena, "re:%s", rule->key + (has_sign ? 2 : 0));
    if (spares) {
      ok = add_name(q, &q->exceptions, NAMES_OF_COMPRESSED_TENSORS, pattern, rule, rule);
    } else if (rule->kind != TREE_MAP) {
      ok = fail_key(q, rule, "a map");
    } else {
      check_other_keys(q, rule, "bits group_size desc_act sym");
      const Scheme *scheme = read_gptq_scheme(q, rule, usual);
      ok = scheme && refuse_if_set(q, config, "modules_in_block_to_quantize") &&
           add_name(q, &q->targets, NAMES_OF_COMPRESSED_TENSORS, pattern, rule, scheme);
    }
  }
  return ok;
}

static bool read_gptq(Quantization *q, const Tree *config) {
  const Scheme *scheme = read_gptq_scheme(q, config, &grouped_integers);
  bool takes_head = false;
  if (!scheme || !key_flag(q, config, "lm_head", &takes_head) ||
      !read_gptq_rules(q, config, scheme) || !refuse_if_set(q, config, "is_marlin_format") ||
      key_choice(q, config, "checkpoint_format", WORDS("gptq", "gptq_v2")) < 0 ||
      key_choice(q, config, "format", WORDS("gptq", "gptq_v2")) < 0 ||
      key_choice(q, config, "pack_dtype", WORDS("int32")) < 0) {
    return false;
  }
  const Tree *chosen = key_value(config, "modules_in_block_to_quantize");
  q->linear = chosen ? NULL : scheme;
  q->only_decoder_layers = q->takes_transposed = true;
  q->spares_head = !takes_head;
  q->spared = spared_by_gptq;
  bool ok = (!takes_head || !chosen ||
             add_name(q, &q->targets, NAMES_OF_TRANSFORMERS, "lm_head", NULL, scheme)) &&
            (!chosen || chosen->kind == TREE_LIST || fail_key(q, chosen, "lists of names"));
  for (const Tree *list = tree_first(chosen); ok && list; list = list->next) {
    ok = list->kind == TREE_LIST || fail_key(q, chosen, "lists of names");
    for (const Tree *item = tree_first(list); ok && item; item = item->next) {
      ok = item->kind == TREE_STRING
               ? add_name(q, &q->targets, NAMES_OF_TRANSFORMERS, item->string, item, scheme)
               : fail_key(q, chosen, "lists of names");
    }
  }
  return ok;
}

static bool read_awq(Quantization *q, const Tree *config) {
  Scheme *scheme = copy_scheme(q, &grouped_integers);
  bool has_zero_point = true;
  if (!key_bits(q, config, "w_bit", &scheme->bits) || !key_bits(q, config, "bits", &scheme->bits) ||
      !key_group(q, config, "q_group_size", scheme) ||
      !key_group(q, config, "group_size", scheme) ||
      !key_flag(q, config, "zero_point", &has_zero_point) ||
      key_choice(q, config, key_value(config, "version") ? "version" : "format", WORDS("gemm")) <
          0) {
    return false;
  }
  if (string_equal(tree_get_string(config, "backend"), "llm-awq")) {
    return fail_key(q, key_value(config, "backend"), "one that takes the layout gemm");
  }
  name_integers(q, scheme, has_zero_point);
  scheme->zero_point_bits = scheme->bits; // The layout has them, needed or not.
  q->linear = scheme;
  q->spares_head = true;
  q->spared = spared_by_awq;
  q->exceptions.starts_anywhere = true; // AutoAWQ looks for them anywhere in a module's name.
  return read_exceptions(q, config, "modules_to_not_convert", NAMES_OF_TRANSFORMERS);
}

static bool read_bitsandbytes(Quantization *q, const Tree *config) {
  static const Scheme int8 = {"i8", KIND_SIGNED, 8, .tile_rows = 1, .scale_bits = 32};
  static const Scheme four = {"fp4",           KIND_FLOAT,      4, .tile_columns = 64,
                              .is_flat = true, .scale_bits = 32};
  bool in_8 = key_is_set(config, "load_in_8bit") || key_is_set(config, "_load_in_8bit");
  bool in_4 = key_is_set(config, "load_in_4bit") || key_is_set(config, "_load_in_4bit");
  bool is_nested = false;
  int type = key_choice(q, config, "bnb_4bit_quant_type", WORDS("fp4", "nf4"));
  if (type < 0 || !key_flag(q, config, "bnb_4bit_use_double_quant", &is_nested) ||
      (in_8 && !refuse_if_set(q, config, "llm_int8_has_fp16_weight"))) {
    return false;
  }
  if (in_4 == in_8) {
    return diag_fail(q->diags, span_of_setting(q, config),
                     "bitsandbytes needs one of \"load_in_4bit\" and \"load_in_8bit\"");
  }
  Scheme *scheme = copy_scheme(q, in_8 ? &int8 : &four);
  if (in_4) {
    scheme->name = type == 1 ? "nf4" : "fp4";
    scheme->scale_bits = is_nested ? 8 : 32;
    scheme->scales_per_f32 = is_nested ? 256 : 0;
  }
  q->linear = scheme;
  q->takes_transposed = true;
  return read_skipped(q, config, "llm_int8_skip_modules");
}

#define COMMON_KEYS "quant_method dequantize kv_cache_scheme kv_cache_quant_algo "
#define MODELOPT_KEYS "quant_algo quantized_layers group_size config_groups ignore producer"

static const struct {
  const char *name;
  bool (*read)(Quantization *q, const Tree *config);
  const char *telling_keys[2]; // Older files have no "quant_method". They may be null.
  const char *keys;            // Those that it reads, and those that change no size.
} methods[] = {
    {"awq",
     read_awq,
     {0},
     COMMON_KEYS "bits w_bit group_size q_group_size zero_point version format backend "
                 "modules_to_not_convert do_fuse fuse_max_seq_len modules_to_fuse exllama_config"},
    {"bitsandbytes",
     read_bitsandbytes,
     {"load_in_8bit", "load_in_4bit"},
     COMMON_KEYS
     "load_in_8bit load_in_4bit _load_in_8bit _load_in_4bit llm_int8_skip_modules "
     "llm_int8_has_fp16_weight llm_int8_threshold llm_int8_enable_fp32_cpu_offload "
     "bnb_4bit_quant_type bnb_4bit_use_double_quant bnb_4bit_compute_dtype bnb_4bit_quant_storage"},
    {"compressed-tensors",
     read_compressed_tensors,
     {0},
     COMMON_KEYS "config_groups format ignore sparsity_config quantization_status version "
                 "global_compression_ratio run_compressed use_optimized_inference"},
    {"fbgemm_fp8", read_fbgemm, {0}, COMMON_KEYS "modules_to_not_convert activation_scale_ub"},
    {"fp8",
     read_fp8,
     {0},
     COMMON_KEYS
     "weight_block_size scale_fmt expert_dtype modules_to_convert modules_to_not_convert "
     "ignored_layers activation_scheme fmt moe_quant_algo " MODELOPT_KEYS},
    {"gptq",
     read_gptq,
     {0},
     COMMON_KEYS
     "bits group_size lm_head dynamic checkpoint_format format is_marlin_format pack_dtype "
     "modules_in_block_to_quantize desc_act sym static_groups true_sequential act_group_aware "
     "damp_percent damp_auto_increment dataset tokenizer batch_size pad_token_id model_seqlen "
     "max_input_length cache_block_outputs module_name_preceding_first_block meta backend "
     "use_cuda_fp16 use_exllama disable_exllama exllama_config model_name_or_path "
     "model_file_base_name"},
    {"modelopt", read_modelopt, {"quant_algo"}, COMMON_KEYS "exclude_modules " MODELOPT_KEYS},
    {"mxfp4", read_mxfp4, {0}, COMMON_KEYS "modules_to_not_convert"},
};

static bool has_either(const Tree *config, const char *const keys[2]) {
  return (keys[0] && tree_get(config, keys[0])) || (keys[1] && tree_get(config, keys[1]));
}

bool quantization_read(Quantization *q, const Tree *config) {
  q->scales_cache =
      key_is_set(config, "kv_cache_scheme") || key_is_set(config, "kv_cache_quant_algo");
  const char *name = tree_get_string(config, "quant_method");
  const char *names[COUNT_OF(methods)];
  for (int i = 0; i < COUNT_OF(methods); i++) {
    names[i] = methods[i].name;
    if (*name ? strcasecmp(name, names[i]) == 0 : has_either(config, methods[i].telling_keys)) {
      check_other_keys(q, config, methods[i].keys);
      return methods[i].read(q, config);
    }
  }
  Diagnostic *error = diag_error(
      q->diags, span_of_setting(q, *name ? tree_get(config, "quant_method") : config),
      "the \"quant_method\" must be one of %s, not '%s'",
      string_join(q->arena, names, COUNT_OF(names), ", "), string_head(q->arena, name, 60));
  diag_hint(error,
            "remove \"quantization_config\" from a copy, and size the weights with --weight-dtype");
  return false;
}
