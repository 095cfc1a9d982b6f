// compressed-tensors lists groups of modules, each with a scheme of its own.
#include "frontend/hugging_face/quantization/keys.h"

// The formats of compressed-tensors. The unpacked ones give each element a byte.
enum { FORMAT_DENSE = 2, FIRST_UNPACKED, FIRST_MICROSCALED = 6 };
static const char *const compressed_formats[] = {"pack-quantized",
                                                 "mixed-precision",
                                                 "dense",
                                                 "int-quantized",
                                                 "float-quantized",
                                                 "naive-quantized",
                                                 "nvfp4-pack-quantized",
                                                 "mxfp4-pack-quantized",
                                                 "mxfp8-quantized",
                                                 NULL};

static bool read_compressed_tiles(const Quantization *q, const Tree *weights, Scheme *scheme) {
  enum { TENSOR, CHANNEL, GROUP, TENSOR_GROUP, BLOCK };
  int strategy = key_choice(q, weights, "strategy",
                            WORDS("tensor", "channel", "group", "tensor_group", "block"));
  if (strategy < 0 || !key_group(q, weights, "group_size", scheme) ||
      !key_tile(q, weights, "block_structure", scheme)) {
    return false;
  }
  if (strategy >= GROUP && !scheme->tile_columns) {
    return fail_key(q, key_value(weights, "strategy"),
                    "tensor or channel if no size of a group is given");
  }
  scheme->tile_rows = strategy == CHANNEL ? 1 : scheme->tile_rows;
  scheme->scales_per_f32 = strategy == TENSOR_GROUP ? -1 : 0;
  return true;
}

static bool read_compressed_scheme(const Quantization *q, const Tree *weights, int format,
                                   Scheme *scheme) {
  static const int scale_bits[] = {16, 16, 32, 8, 8, 8};
  *scheme = (Scheme){.name = "f8", .kind = KIND_FLOAT, .bits = 8};
  bool is_symmetric = true;
  int is_float = key_choice(q, weights, "type", WORDS("int", "float"));
  if (is_float < 0 || !key_bits(q, weights, "num_bits", &scheme->bits) ||
      !key_flag(q, weights, "symmetric", &is_symmetric) ||
      !read_compressed_tiles(q, weights, scheme)) {
    return false;
  }
  int scales = key_choice(q, weights, "scale_dtype",
                          WORDS("torch.float16", "torch.bfloat16", "torch.float32",
                                "torch.float8_e4m3fn", "torch.uint8", "torch.float8_e8m0fnu"));
  if (scales < 0) {
    return false;
  }
  bool is_microscaled = is_float && (scheme->bits < 8 || format >= FIRST_MICROSCALED);
  scheme->scale_bits = key_value(weights, "scale_dtype") ? scale_bits[scales]
                       : is_microscaled                  ? 8
                                                         : q->float_bits;
  if (format >= FIRST_UNPACKED && format < FIRST_MICROSCALED) {
    scheme->bits = 8;
  } else if (!is_float) {
    scheme->word_bits = 32;
  }
  if (!is_float) {
    name_integers(q, scheme, false);
  } else if (is_microscaled) {
    scheme->name =
        string_format(q->arena, "%sfp%d", scheme->scales_per_f32 ? "nv" : "mx", scheme->bits);
  }
  scheme->zero_point_bits = is_symmetric ? 0 : scheme->bits;
  const char *order = tree_get_string(weights, "actorder");
  scheme->has_group_index = tree_get_bool(weights, "actorder") || string_equal(order, "group") ||
                            string_equal(order, "dynamic");
  return true;
}

static bool read_compressed_group(Quantization *q, const Tree *config, const Tree *group) {
  const Tree *weights = key_value(group, "weights"), *targets = key_value(group, "targets");
  if (group->kind != TREE_MAP || !targets || (weights && weights->kind != TREE_MAP)) {
    return fail_key(q, group, "a map with \"targets\" and \"weights\"");
  }
  int format =
      key_choice(q, key_value(group, "format") ? group : config, "format", compressed_formats);
  if (format < 0 || !check_names(q, targets)) {
    return false;
  }
  check_other_keys(q, group, "targets weights format input_activations output_activations");
  if (!weights || format == FORMAT_DENSE) {
    return true;
  }
  check_other_keys(
      q, weights,
      "type num_bits symmetric strategy group_size block_structure scale_dtype actorder "
      "zp_dtype dynamic observer observer_kwargs");
  Scheme *scheme = NEW(q->arena, Scheme);
  bool ok = read_compressed_scheme(q, weights, format, scheme);
  for (const Tree *target = targets->first; ok && target; target = target->next) {
    if (string_equal(target->string, "Linear")) {
      q->linear = scheme;
    } else if (string_equal(target->string, "Embedding")) {
      q->embedding = scheme;
    } else {
      ok = add_name(q, &q->targets, NAMES_OF_COMPRESSED_TENSORS, target->string, target, scheme);
    }
  }
  return ok;
}

bool read_compressed_tensors(Quantization *q, const Tree *config) {
  const Tree *groups = key_value(config, "config_groups");
  bool ok = key_choice(q, key_value(config, "sparsity_config"), "format", WORDS("dense")) >= 0 &&
            (!groups || groups->kind == TREE_MAP || fail_key(q, groups, "a map"));
  for (const Tree *group = tree_first(groups); ok && group; group = group->next) {
    ok = read_compressed_group(q, config, group);
  }
  return ok && read_exceptions(q, config, "ignore", NAMES_OF_COMPRESSED_TENSORS);
}
