// The zoo. The expected figures are those of torchvision,
// transformers and PyTorch's counter; tests/peers/zoo.py also compares outputs.
#include "frontend/model.h"
#include "tests/harness.h"

#include <string.h>

typedef struct {
  const char *name, *params;
  const char *weight; // One from deep inside, as checkpoints name it.
} ZooCase;

static const ZooCase zoo[] = {
    {"alexnet", "61100840", "features.10.bias"},
    {"bert_base", "109482240", "encoder.layer.11.attention.output.LayerNorm.bias"},
    {"convnext_tiny", "28589128", "features.5.8.layer_scale"},
    {"densenet121", "7978856", "features.denseblock3.denselayer24.conv2.weight"},
    {"efficientnet_b0", "5288548", "features.6.3.block.2.fc1.weight"},
    {"gpt2", "124439808", "h.11.attn.c_attn.weight"},
    {"llama2_7b", "6738415616", "model.layers.31.mlp.gate_proj.weight"},
    {"llama3_8b", "8030261248", "model.layers.31.self_attn.k_proj.weight"},
    {"mixtral_8x7b", "46702792704", "model.layers.31.block_sparse_moe.experts.7.w3.weight"},
    {"mobilenet_v2", "3504872", "features.17.conv.3.running_var"},
    {"mobilenet_v3_large", "5483032", "features.15.block.3.0.weight"},
    {"resnet18", "11689512", "layer4.0.downsample.1.running_mean"},
    {"resnet34", "21797672", "layer3.5.conv2.weight"},
    {"resnet50", "25557032", "layer1.0.downsample.0.weight"},
    {"resnext50_32x4d", "25028904", "layer4.2.conv3.weight"},
    {"squeezenet1_1", "1235496", "features.12.expand3x3.weight"},
    {"unet", "31037698", "down4.maxpool_conv.1.double_conv.3.weight"},
    {"vgg16", "138357544", "features.28.weight"},
    {"vit_b_16", "86567656", "encoder.layers.encoder_layer_11.self_attention.in_proj_bias"},
};

static void zoo_model_matches(void **state) {
  const ZooCase *row = *state;
  assert_string_equal(report_text(run_netc_ok(NULL, "%s", row->name).report, "total/params"),
                      row->params);
  assert_contains(run_netc_ok(NULL, "--list %s", row->name).output, row->weight);
}

static void the_zoo_lists_its_models_only(void **state) {
  (void)state;
  StringList names = zoo_names(test_arena());
  assert_int_equal(names.count, COUNT_OF(zoo));
  for (int i = 0; i < names.count; i++) {
    assert_string_equal(names.items[i], zoo[i].name);
  }
}

// No zoo model branches on a setting that people sweep.
static void formulas_exist(void **state) {
  const ZooCase *row = *state;
  const char *settings = run_netc_ok(NULL, "--list %s", row->name).output;
  const char *symbols = strstr(settings, "past")  ? "seq,past"
                        : strstr(settings, "seq") ? "seq"
                                                  : "size";
  Outcome outcome = run_netc_ok(NULL, "%s --symbolic batch,%s --format json", row->name, symbols);
  assert_contains(report_text(outcome.report, "total/macs"), "batch");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_zoo_lists_its_models_only),

  };
  return run_rows(zoo_model_matches, zoo) + run_rows(formulas_exist, zoo) +
         cmocka_run_group_tests(tests, NULL, NULL);
}
