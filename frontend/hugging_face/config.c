// A Hugging Face config.json, read as the `param`s of a model in the standard library.
//
// A family is a table from configuration keys to params, with the defaults that `transformers`
// gives absent keys. The first of `architectures` picks the head. The user's `-D`s and
// `--shape`s override it all.
#include "formats/json.h"
#include "frontend/net/evaluator.h"

#include <math.h>

typedef enum { KEY_COUNT, KEY_COUNT_OR_NULL, KEY_NUMBER, KEY_FLAG, KEY_ACTIVATION } KeyKind;

typedef struct {
  const char *key, *param;
  KeyKind kind;
  const char *absent; // Null leaves the param's own default.
} Key;

// A class of `transformers`, by the end of its name, and the setting that makes it.
typedef struct {
  const char *suffix;
  Define setting;
} Head;

typedef struct {
  const char *model_type, *path;
  const Key *const *keys; // Tables that end with a zeroed entry. A later one overrides.
  const Head *heads;      // The first is the default.
} Family;

#define KEYS(...) ((const Key[]){__VA_ARGS__, {0}})
#define TABLES(...) ((const Key *const[]){__VA_ARGS__, NULL})

static const Key decoder_keys[] = {
    {"vocab_size", "vocab", KEY_COUNT, "32000"},
    {"num_hidden_layers", "layers", KEY_COUNT, "32"},
    {"hidden_size", "width", KEY_COUNT, "4096"},
    {"num_attention_heads", "heads", KEY_COUNT, "32"},
    {"num_attention_heads", "kv_heads", KEY_COUNT, "32"},
    {"head_dim", "head_size", KEY_COUNT_OR_NULL, NULL},
    {"hidden_act", "activation", KEY_ACTIVATION, NULL},
    {"tie_word_embeddings", "tied", KEY_FLAG, NULL},
    {0},
};

static const Key encoder_keys[] = {
    {"num_hidden_layers", "layers", KEY_COUNT, NULL},
    {"hidden_size", "width", KEY_COUNT, NULL},
    {"num_attention_heads", "heads", KEY_COUNT, NULL},
    {"intermediate_size", "hidden", KEY_COUNT, "3072"},
    {"hidden_act", "activation", KEY_ACTIVATION, NULL},
    {"layer_norm_eps", "eps", KEY_NUMBER, NULL},
    {"num_labels", "classes", KEY_COUNT, NULL},
    {0},
};

// The keys whose defaults differ among the relatives of Llama.
#define DECODER(kv_heads, hidden, rope_base, eps)                                                  \
  decoder_keys, KEYS({"num_key_value_heads", "kv_heads", KEY_COUNT_OR_NULL, kv_heads},             \
                     {"intermediate_size", "hidden", KEY_COUNT, hidden},                           \
                     {"rope_theta", "rope_base", KEY_NUMBER, rope_base},                           \
                     {"rms_norm_eps", "eps", KEY_NUMBER, eps})

static const Head decoder_heads[] = {{"ForCausalLM", {"lm_head", "true"}},
                                     {"LMHeadModel", {"lm_head", "true"}},
                                     {"Model", {"lm_head", "false"}},
                                     {0}};

static const Head bert_heads[] = {{"Model", {"head", "pooler"}},
                                  {"ForMaskedLM", {"head", "masked_lm"}},
                                  {"ForPreTraining", {"head", "pretraining"}},
                                  {"ForSequenceClassification", {"head", "sequence"}},
                                  {"ForTokenClassification", {"head", "tokens"}},
                                  {"ForQuestionAnswering", {"head", "tokens"}},
                                  {0}};

static const Head vit_heads[] = {
    {"Model", {"head", "pooler"}}, {"ForImageClassification", {"head", "classifier"}}, {0}};

static const Family families[] = {
    {"llama", "zoo/llama3_8b.net",
     TABLES(DECODER(NULL, "11008", "10000", "1e-6"),
            KEYS({"attention_bias", "qkv_bias", KEY_FLAG, NULL},
                 {"attention_bias", "out_bias", KEY_FLAG, NULL},
                 {"mlp_bias", "mlp_bias", KEY_FLAG, NULL})),
     decoder_heads},
    {"mistral", "zoo/llama3_8b.net", TABLES(DECODER("8", "14336", "10000", "1e-6")), decoder_heads},
    {"mixtral", "zoo/mixtral_8x7b.net",
     TABLES(DECODER("8", "14336", "1000000", "1e-5"),
            KEYS({"num_local_experts", "experts", KEY_COUNT, NULL},
                 {"num_experts_per_tok", "experts_per_token", KEY_COUNT, NULL})),
     decoder_heads},
    {"qwen2", "zoo/llama3_8b.net",
     TABLES(DECODER("32", "22016", "10000", "1e-6"),
            KEYS({"vocab_size", "vocab", KEY_COUNT, "151936"},
                 {"qkv_bias", "qkv_bias", KEY_FLAG, "true"})),
     decoder_heads},
    {"gpt2", "zoo/gpt2.net",
     TABLES(KEYS(
         {"vocab_size", "vocab", KEY_COUNT, NULL}, {"n_positions", "positions", KEY_COUNT, NULL},
         {"n_layer", "layers", KEY_COUNT, NULL}, {"n_embd", "width", KEY_COUNT, NULL},
         {"n_head", "heads", KEY_COUNT, NULL}, {"n_inner", "hidden", KEY_COUNT_OR_NULL, NULL},
         {"activation_function", "activation", KEY_ACTIVATION, NULL},
         {"layer_norm_epsilon", "eps", KEY_NUMBER, NULL},
         {"tie_word_embeddings", "tied", KEY_FLAG, NULL})),
     decoder_heads},
    {"bert", "zoo/bert_base.net",
     TABLES(encoder_keys, KEYS({"vocab_size", "vocab", KEY_COUNT, NULL},
                               {"max_position_embeddings", "positions", KEY_COUNT, NULL},
                               {"type_vocab_size", "segments", KEY_COUNT, NULL},
                               {"tie_word_embeddings", "tied", KEY_FLAG, NULL})),
     bert_heads},
    {"vit", "hugging_face/vit.net",
     TABLES(encoder_keys,
            KEYS({"image_size", "size", KEY_COUNT, NULL}, {"patch_size", "patch", KEY_COUNT, NULL},
                 {"num_channels", "channels", KEY_COUNT, NULL},
                 {"pooler_output_size", "pooled", KEY_COUNT_OR_NULL, NULL},
                 {"qkv_bias", "qkv_bias", KEY_FLAG, NULL})),
     vit_heads},
};

static const Define activations[] = {
    {"silu", "silu"},           {"swish", "silu"},         {"relu", "relu"},
    {"gelu", "gelu"},           {"gelu_new", "gelu_tanh"}, {"gelu_pytorch_tanh", "gelu_tanh"},
    {"gelu_fast", "gelu_tanh"}, {"tanh", "tanh"},          {"mish", "mish"},
};

typedef struct {
  ModelRequest request;
  Span file;
  const Tree *root;
} Config;

static void set(Config *config, const char *param, const char *value) {
  list_push(config->request.arena, &config->request.presets, (Define){param, value});
}

// Null if the value is not of that kind.
static const char *value_text(Arena *arena, const Tree *value, KeyKind kind) {
  if (kind == KEY_FLAG) {
    return value->kind == TREE_BOOL ? tree_text(arena, value) : NULL;
  }
  if (kind == KEY_ACTIVATION) {
    for (int i = 0; value->kind == TREE_STRING && i < COUNT_OF(activations); i++) {
      if (string_equal(value->string, activations[i].name)) {
        return activations[i].value;
      }
    }
    return NULL;
  }
  if (value->kind != TREE_INTEGER && value->kind != TREE_REAL) {
    return NULL;
  }
  double number = value->kind == TREE_REAL ? value->real : (double)value->integer;
  if (number >= 1 && number < 0x1p53 && number == floor(number)) {
    return wide_text(arena, (Wide)number);
  }
  return kind == KEY_NUMBER ? datum_describe(arena, datum_real(number)) : NULL;
}

// Newer versions of `transformers` write `rope_theta` inside `rope_parameters`.
static const Tree *holder_of(const Config *config, const char *key) {
  return tree_get(config->root, key) ? config->root : tree_get(config->root, "rope_parameters");
}

// Null unless the key is there, with a value of that kind.
static const Tree *find_key(const Config *config, const char *key, TreeKind kind) {
  return tree_get_kind(holder_of(config, key), key, kind);
}

static bool read_key(Config *config, const Key *key) {
  static const char *const wanted[] = {
      [KEY_COUNT] = "a positive integer",
      [KEY_COUNT_OR_NULL] = "a positive integer or null",
      [KEY_NUMBER] = "a number",
      [KEY_FLAG] = "true or false",
      [KEY_ACTIVATION] = "silu, relu, gelu, gelu_new, gelu_pytorch_tanh, tanh or mish"};
  const Tree *value = tree_get(holder_of(config, key->key), key->key);
  if (value ? value->kind == TREE_NULL && key->kind == KEY_COUNT_OR_NULL : !key->absent) {
    return true;
  }
  const char *text = value ? value_text(config->request.arena, value, key->kind) : key->absent;
  if (!text) {
    return diag_fail(config->request.diags, config->file, "\"%s\" must be %s", key->key,
                     wanted[key->kind]);
  }
  set(config, key->param, text);
  return true;
}

static bool choose_head(Config *config, const Family *family) {
  Arena *arena = config->request.arena;
  const Tree *first = tree_first(tree_get_kind(config->root, "architectures", TREE_LIST));
  const char *name = first && first->kind == TREE_STRING ? first->string : NULL;
  StringList known = {0};
  for (const Head *head = family->heads; head->suffix; head++) {
    if (!name || string_ends_with(name, head->suffix)) {
      set(config, head->setting.name, head->setting.value);
      return true;
    }
    list_push(arena, &known, head->suffix);
  }
  return diag_fail(config->request.diags, config->file,
                   "the architecture '%s' is not supported; those that are end in %s",
                   string_printable(arena, name),
                   string_join(arena, known.items, known.count, ", "));
}

static const Family *find_family(const Config *config) {
  Arena *arena = config->request.arena;
  const Tree *type = tree_get_kind(config->root, "model_type", TREE_STRING);
  const char *known[COUNT_OF(families)];
  for (int i = 0; i < COUNT_OF(families); i++) {
    known[i] = families[i].model_type;
    if (type && string_equal(type->string, known[i])) {
      return &families[i];
    }
  }
  Diags *diags = config->request.diags;
  if (!type) {
    diag_error(diags, config->file,
               "this is not a Hugging Face config.json: it has no \"model_type\"");
    return NULL;
  }
  Diagnostic *error = diag_error(
      diags, config->file, "the family '%s' is not supported; these are: %s",
      string_printable(arena, type->string), string_join(arena, known, COUNT_OF(known), ", "));
  diag_hint(error, "export the model to ONNX, or write it in .net");
  return NULL;
}

// Refuses what would change the counts, and notes what would only change the values.
static bool check_variants(const Config *config) {
  Diags *diags = config->request.diags;
  const Tree *positions = find_key(config, "position_embedding_type", TREE_STRING);
  const Tree *cross_attention = find_key(config, "add_cross_attention", TREE_BOOL);
  if (cross_attention && cross_attention->truth) {
    return diag_fail(diags, config->file, "\"add_cross_attention\" is not supported");
  }
  if (positions && !string_equal(positions->string, "absolute")) {
    return diag_fail(diags, config->file,
                     "only the \"position_embedding_type\" absolute is supported");
  }
  const Tree *rope = find_key(config, "rope_type", TREE_STRING);
  if (find_key(config, "rope_scaling", TREE_MAP) ||
      (rope && !string_equal(rope->string, "default"))) {
    diag_note(diags, config->file, "rope scaling is left out, which changes values but no count");
  }
  return true;
}

static Wide size_setting(const Graph *graph, const char *name) {
  for (int i = 0; i < graph->settings.count; i++) {
    if (string_equal(graph->settings.items[i].name, name)) {
      return graph->settings.items[i].size.value;
    }
  }
  return 0;
}

static void note_sliding_window(const Config *config, const Graph *graph) {
  Wide window = tree_get_integer(holder_of(config, "sliding_window"), "sliding_window");
  const Tree *is_used = find_key(config, "use_sliding_window", TREE_BOOL);
  if (window > 0 && (!is_used || is_used->truth) &&
      size_setting(graph, "past") + size_setting(graph, "seq") > window) {
    diag_note(config->request.diags, config->file,
              "attention and its cache cover all positions, not the sliding window of %s",
              wide_text(config->request.arena, window));
  }
}

// What the configuration says only indirectly.
static void set_derived(Config *config, const Family *family) {
  Arena *arena = config->request.arena;
  const Tree *labels = find_key(config, "id2label", TREE_MAP);
  if (tree_first(labels) && family->heads != decoder_heads) {
    set(config, "classes", wide_text(arena, labels->count));
  }
  // The default length must fit a model with few positions.
  enum { USUAL_SEQ = 128 };
  const char *key =
      string_equal(family->model_type, "gpt2") ? "n_positions" : "max_position_embeddings";
  Wide positions = tree_get_integer(holder_of(config, key), key);
  if (positions > 0 && positions < USUAL_SEQ && family->heads != vit_heads) {
    set(config, "seq", wide_text(arena, positions));
  }
}

Graph *hugging_face_load(const ModelRequest *request, const Source *source) {
  Config config = {*request, span_of_file(request->arena, source->path),
                   json_read(request->arena, request->diags, source_retyped(request->arena, source),
                             (JsonRules){.last_key_wins = true})};
  const Family *family = config.root ? find_family(&config) : NULL;
  if (!family || !choose_head(&config, family) || !check_variants(&config)) {
    return NULL;
  }
  for (const Key *const *table = family->keys; *table; table++) {
    for (const Key *key = *table; key->key; key++) {
      if (!read_key(&config, key)) {
        return NULL;
      }
    }
  }
  set_derived(&config, family);
  int first_message = request->diags->all.count;
  Graph *graph =
      net_elaborate(&config.request, embedded_source(request->arena, family->path), true);
  if (graph) {
    graph->name = family->model_type;
    note_sliding_window(&config, graph);
  } else {
    diag_see_also(request->diags->all.items[first_message], config.file,
                  "the settings come from this file");
  }
  return graph;
}
