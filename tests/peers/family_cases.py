"""For each class of transformers that families.py checks, a function that draws a small configuration."""

from collections.abc import Callable
from random import Random
from typing import Any

Keys = dict[str, Any]
ACTIVATIONS = ["silu", "gelu", "gelu_new", "quick_gelu", "relu2", "gelu_pytorch_tanh", "mish"]
IMAGE_TOKEN = 0  # Random ids never hit it.
SCALINGS = ["default", "linear", "dynamic", "yarn", "longrope", "llama3"]


def flags(r: Random, *names: str) -> Keys:
    return {name: r.random() < 0.5 for name in names}


def maybe(r: Random, **keys: Any) -> Keys:
    """The others keep their defaults."""
    return {name: value for name, value in keys.items() if r.random() < 0.5}


def layer_list(r: Random, keys: Keys, kinds: list[Any]) -> list[Any]:
    return [r.choice(kinds) for _ in range(keys["num_hidden_layers"])]


def scaling(r: Random, turning: int, kinds: list[str] = SCALINGS) -> Keys:
    kind = r.choice(kinds)
    keys: Keys = {r.choice(["type", "rope_type"]): kind} | ({} if kind == "default" else {"factor": r.uniform(2, 8)})
    if kind in ("yarn", "longrope", "llama3"):
        keys["original_max_position_embeddings"] = 12
    if kind == "yarn":
        keys |= maybe(r, beta_fast=1.5, beta_slow=0.1, truncate=False, mscale=0.7, mscale_all_dim=1.3)
    if kind == "longrope":
        keys |= {name: [r.uniform(1, 4) for _ in range(turning // 2)] for name in ("short_factor", "long_factor")}
    return keys | ({"low_freq_factor": 0.2, "high_freq_factor": 1.5} if kind == "llama3" else {})


def rotary(r: Random, turning: int, kinds: list[str] = SCALINGS) -> Keys:
    """In the old spelling or the new, in which the nested base wins."""
    keys = maybe(r, rope_theta=r.choice([50, 700.5])) | {"max_position_embeddings": 16}
    if r.random() < 0.5:
        return keys | {"rope_scaling": scaling(r, turning, kinds)}
    return keys | {"rope_parameters": scaling(r, turning, kinds) | maybe(r, rope_theta=300)}


def encoder(r: Random) -> Keys:
    heads = r.choice([2, 4, 6])
    return {
        "hidden_size": heads * r.choice([8, 12]),
        "num_attention_heads": heads,
        "num_hidden_layers": r.randint(2, 4),
        "intermediate_size": r.randint(20, 50),
    } | maybe(r, hidden_act=r.choice(ACTIVATIONS))


def text(r: Random) -> Keys:
    tokens = {"vocab_size": r.randint(41, 70), "pad_token_id": 7, "bos_token_id": 1, "eos_token_id": 2}
    return encoder(r) | tokens | maybe(r, **flags(r, "tie_word_embeddings"))


def grouped(r: Random) -> Keys:
    keys = text(r) | {"head_dim": r.choice([8, 16])} | maybe(r, rms_norm_eps=0.01)
    return keys | {"num_key_value_heads": r.choice([1, 2, keys["num_attention_heads"]])}


def decoder(r: Random, *options: str) -> Keys:
    keys = grouped(r) | flags(r, *options)
    return keys | rotary(r, keys["head_dim"])


def llama(r: Random) -> Keys:
    return decoder(r, "attention_bias", "mlp_bias") | ({"is_causal": False} if r.random() < 0.2 else {})


def labels(r: Random) -> Keys:
    return maybe(r, num_labels=5, id2label={"0": "a", "1": "b", "2": "c"})


def window(r: Random) -> Keys:
    return {"sliding_window": r.randint(4, 9)}


def mistral(r: Random) -> Keys:
    return decoder(r) | window(r) | ({"is_causal": False} if r.random() < 0.2 else {})


def experts(r: Random, *names: str) -> Keys:
    return {r.choice(names): r.randint(3, 6), "num_experts_per_tok": r.randint(1, 3)}


def sliding_layers(r: Random, keys: Keys) -> Keys:
    return keys | window(r) | maybe(r, layer_types=layer_list(r, keys, ["full_attention", "sliding_attention"]))


def qwen(r: Random, *options: str) -> Keys:
    keys = decoder(r, "use_sliding_window", *options) | {"max_window_layers": r.randint(0, 3)}
    return sliding_layers(r, keys) if keys["use_sliding_window"] else keys


def qwen_experts(r: Random, *names: str) -> Keys:
    sparse = maybe(r, decoder_sparse_step=2, mlp_only_layers=[0])
    return experts(r, *names) | sparse | {"moe_intermediate_size": r.randint(5, 20)}


def qwen2_moe(r: Random) -> Keys:
    shared = {"shared_expert_intermediate_size": r.randint(5, 20)}
    return qwen(r, "qkv_bias", "norm_topk_prob") | qwen_experts(r, "num_experts") | shared


def qwen3_moe(r: Random) -> Keys:
    keys = decoder(r, "attention_bias", "norm_topk_prob", "use_sliding_window") | window(r)
    return keys | qwen_experts(r, "num_experts", "num_local_experts")


def grouped_experts(r: Random) -> Keys:
    groups = r.randint(1, 4)
    return flags(r, "norm_topk_prob") | {
        "n_routed_experts": groups * r.randint(3, 4),
        "n_group": groups,
        "topk_group": r.randint(1, groups),
        "num_experts_per_tok": r.randint(1, 3),
        "moe_intermediate_size": r.randint(5, 20),
        "routed_scaling_factor": r.uniform(1, 3),
    }


def deepseek(r: Random) -> Keys:
    keys = text(r) | flags(r, "attention_bias") | grouped_experts(r) | rotary(r, 8) | {"qk_rope_head_dim": 8}
    sizes = {name: r.randint(5, 14) for name in ("q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "v_head_dim")}
    shared = {"first_k_dense_replace": r.randint(0, 1), "n_shared_experts": r.randint(1, 2)}
    return keys | sizes | shared | {"num_key_value_heads": keys["num_attention_heads"]}


def indexed(r: Random) -> Keys:
    # With few heads, `relu` would leave ties among the merits.
    keys = deepseek(r) | {"index_topk": r.randint(4, 9), "index_n_heads": 40, "index_head_dim": r.choice([8, 14])}
    return keys | maybe(r, mlp_layer_types=layer_list(r, keys, ["dense", "sparse"]))


def glm(r: Random) -> Keys:
    keys = indexed(r)
    pattern = "F" + "".join(layer_list(r, keys, ["F", "S"])[1:])
    return keys | maybe(r, index_topk_pattern=pattern, index_topk_freq=2, index_skip_topk_offset=1)


def minimax(r: Random) -> Keys:
    return grouped(r) | experts(r, "num_experts", "num_local_experts") | rotary(r, 4) | {"rotary_dim": 4}


def gpt_oss(r: Random) -> Keys:
    keys = sliding_layers(r, decoder(r, "attention_bias")) | maybe(r, swiglu_limit=0.7, swiglu_alpha=1.1)
    return keys | experts(r, "num_experts", "num_local_experts")


def gemma(r: Random) -> Keys:
    keys = sliding_layers(r, grouped(r)) | flags(r, "attention_bias")
    return keys | maybe(r, final_logit_softcapping=2.5, hidden_activation=keys.pop("hidden_act", "gelu"))


def gemma2(r: Random) -> Keys:
    keys = gemma(r) | {"query_pre_attn_scalar": 9, "attn_logit_softcapping": r.choice([None, 1.5])}
    return keys | rotary(r, keys["head_dim"])


def gemma3(r: Random) -> Keys:
    keys = gemma(r) | {"query_pre_attn_scalar": 9, "sliding_window_pattern": r.randint(2, 3)}
    keys |= maybe(r, rope_theta=90, rope_local_base_freq=20, rope_scaling={"rope_type": "linear", "factor": 8.0})
    return keys | {"use_bidirectional_attention": r.random() < 0.3}


def phi3(r: Random) -> Keys:
    keys = grouped(r) | maybe(r, **window(r)) | {"original_max_position_embeddings": 14}
    size = keys["head_dim"] = keys["hidden_size"] // keys["num_attention_heads"]
    share = r.choice([0.5, 1.0])
    return keys | rotary(r, int(size * share), ["default", "longrope", "longrope"]) | {"partial_rotary_factor": share}


def gpt_neox(r: Random) -> Keys:
    keys = text(r) | flags(r, "attention_bias", "use_parallel_residual")
    keys |= maybe(r, rotary_pct=r.choice([0.5, 1.0]), rotary_emb_base=40)
    return keys | maybe(r, rope_theta=9, partial_rotary_factor=0.75)


def mimo(r: Random) -> Keys:
    keys = sliding_layers(r, grouped(r)) | grouped_experts(r) | flags(r, "attention_bias")
    sizes = {"num_key_value_heads": 1, "head_dim": r.choice([12, 24]), "v_head_dim": r.randint(5, 12)}
    return keys | sizes | maybe(r, sliding_window_size=5, attention_value_scale=None)


def time_limits(r: Random) -> Keys:
    return maybe(r, time_step_limit=r.choice([[0.0, float("inf")], [0.1, 0.3]]))


def mamba2(r: Random) -> Keys:
    groups, size = r.randint(1, 3), r.choice([4, 6])
    heads = groups * r.randint(1, 3)
    keys = text(r) | flags(r, "use_bias", "use_conv_bias") | time_limits(r) | maybe(r, layer_norm_epsilon=0.01)
    del keys["num_attention_heads"], keys["intermediate_size"]
    keys |= {"num_heads": 2 * heads, "head_dim": size, "n_groups": groups, "hidden_size": heads * size}
    return keys | {"state_size": r.randint(3, 9), "conv_kernel": r.randint(2, 5), "chunk_size": r.choice([4, 8])}


def nemotron_h(r: Random) -> Keys:
    keys = grouped(r) | grouped_experts(r) | flags(r, "use_bias", "mlp_bias") | time_limits(r)
    for name in ("tie_word_embeddings", "rms_norm_eps", "num_hidden_layers"):
        keys.pop(name, None)
    keys |= maybe(r, mlp_hidden_act=keys.pop("hidden_act", "gelu"), mamba_hidden_act="gelu", moe_latent_size=9)
    # transformers asks the first layer for the cache's length.
    layers = [r.choice("M*"), *r.sample("ME*-", 4)]
    names = {"M": r.choice(["mamba", "linear_attention"]), "E": "moe", "*": "attention", "-": "mlp"}
    listed = {"layers_block_type": [names[each] for each in layers]}
    keys |= r.choice([listed, {"hybrid_override_pattern": "".join(layers)}])
    groups = r.randint(1, 3)
    keys |= {r.choice(["n_groups", "mamba_n_groups"]): groups, "mamba_num_heads": groups * r.randint(1, 3)}
    keys |= {r.choice(["conv_kernel", "mamba_d_conv"]): r.randint(2, 5), "chunk_size": 8}
    sizes = ("mamba_head_dim", "ssm_state_size", "moe_shared_expert_intermediate_size")
    return keys | {name: r.randint(3, 9) for name in sizes} | flags(r, r.choice(["use_conv_bias", "mamba_conv_bias"]))


def gated_delta(r: Random) -> Keys:
    keys = grouped(r) | flags(r, "attention_bias") | {"head_dim": 16, "full_attention_interval": 2}
    kinds = ["full_attention", *layer_list(r, keys, ["linear_attention"] * 3 + ["full_attention"])[1:]]
    keys |= maybe(r, layer_types=kinds, partial_rotary_factor=r.choice([0.5, 1.0]))
    heads = r.randint(1, 3)
    keys |= {"linear_num_key_heads": heads, "linear_num_value_heads": heads * r.randint(1, 3)}
    keys |= {"linear_key_head_dim": r.randint(3, 9), "linear_value_head_dim": r.randint(3, 9)}
    return keys | {"linear_conv_kernel_dim": r.randint(2, 5)}


def turning_features(keys: Keys) -> int:
    return int(keys["head_dim"] * keys.get("partial_rotary_factor", 0.25))


def shared_experts(r: Random) -> Keys:
    sizes = {name: r.randint(5, 20) for name in ("moe_intermediate_size", "shared_expert_intermediate_size")}
    return experts(r, "num_experts") | sizes


def qwen3_5_text(r: Random) -> Keys:
    keys = gated_delta(r)
    return keys | rotary(r, turning_features(keys))


def qwen3_next(r: Random) -> Keys:
    return qwen3_5_text(r) | qwen_experts(r, "num_experts") | shared_experts(r) | flags(r, "norm_topk_prob")


def tower(r: Random, *sizes: str) -> Keys:
    return {"hidden_size": 48, "intermediate_size": r.randint(5, 20), "patch_size": r.randint(2, 3)} | {
        name: r.choice([2, 3]) for name in sizes
    }


def qwen_vl(r: Random, keys: Keys, **vision: Any) -> Keys:
    sections = {"mrope_section": r.choice([[2, 1, 1], [1, 3, 2]]), "mrope_interleaved": True}
    keys |= {"rope_scaling": scaling(r, 0, ["default", "yarn"]) | sections}
    vision |= tower(r, "depth", "num_heads", "spatial_merge_size", "temporal_patch_size")
    vision |= {"num_position_embeddings": r.choice([9, 27]), "out_hidden_size": keys["hidden_size"]}
    outer = {"image_token_id": IMAGE_TOKEN} | maybe(r, **flags(r, "tie_word_embeddings"))
    return outer | {"text_config": keys, "vision_config": vision | maybe(r, hidden_act="silu", in_channels=2)}


def qwen3_vl(r: Random, sparse: bool = False) -> Keys:
    keys = grouped(r) | flags(r, "attention_bias") | (qwen_experts(r, "num_experts") if sparse else {})
    return qwen_vl(r, keys, deepstack_visual_indexes=[0, 1][r.randint(0, 1) :])


def llama4_text(r: Random) -> Keys:
    keys = decoder(r, "attention_bias", "use_qk_norm", "attn_temperature_tuning") | experts(r, "num_local_experts")
    keys |= {"attention_chunk_size": r.randint(4, 9), "intermediate_size_mlp": 30, "no_rope_layer_interval": 2}
    layers = maybe(r, interleave_moe_layer_step=2, moe_layers=[0], no_rope_layers=layer_list(r, keys, [0, 1]))
    return keys | layers | {"floor_scale": 5, "attn_scale": 0.6}


def llama4(r: Random) -> Keys:
    vision = tower(r, "num_hidden_layers", "num_attention_heads") | {"hidden_size": 24, "intermediate_size": 96}
    vision |= dict.fromkeys(("projector_input_dim", "projector_output_dim", "vision_output_dim"), r.randint(5, 20))
    vision |= {"image_size": 4 * vision["patch_size"] + r.randint(0, 1)} | maybe(r, rope_theta=30)
    return {"text_config": llama4_text(r), "vision_config": vision, "image_token_index": IMAGE_TOKEN}


def gemma4_text(r: Random) -> Keys:
    keys = gemma(r) | flags(r, "attention_k_eq_v", "use_double_wide_mlp", "enable_moe_block")
    keys |= {"global_head_dim": 24, "num_experts": 5, "top_k_experts": 2, "moe_intermediate_size": 9}
    keys |= {"hidden_size_per_layer_input": r.choice([0, 6]), "vocab_size_per_layer_input": 45}
    if r.random() < 0.5:
        types = ["sliding_attention", "full_attention"] * 2
        keys |= {"num_hidden_layers": 4, "layer_types": types, "num_kv_shared_layers": r.randint(1, 2)}
    return keys | maybe(r, num_global_key_value_heads=1, use_bidirectional_attention=r.choice(["all", "vision"]))


def gemma4(r: Random) -> Keys:
    vision = tower(r, "num_hidden_layers", "pooling_kernel_size") | flags(r, "standardize", "use_clipped_linears")
    vision |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 11}
    audio = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2, "output_proj_dims": 5}
    audio |= {"subsampling_conv_channels": [8, 3]} | flags(r, "use_clipped_linears")
    keys = gemma4_text(r) | maybe(r, use_bidirectional_attention="vision")
    towers = ({"vision_config": vision} if r.random() < 0.8 else {}) | maybe(r, audio_config=audio)
    return {"text_config": keys, "image_token_id": IMAGE_TOKEN} | towers | maybe(r, **flags(r, "tie_word_embeddings"))


def minimax_m3(r: Random) -> Keys:
    keys = grouped(r) | experts(r, "num_local_experts") | maybe(r, partial_rotary_factor=0.5, swiglu_limit=0.7)
    sparse = {
        "sparse_num_index_heads": keys["num_key_value_heads"],
        "sparse_index_dim": 16,
        "sparse_block_size": r.randint(2, 4),
        "sparse_topk_blocks": 3,
        "sparse_local_block": r.randint(0, 2),
        "sparse_attention_freq": layer_list(r, keys, [0, 1, 1]),
    }
    keys |= {"dense_intermediate_size": 30, "shared_intermediate_size": 11, "sparse_attention_config": sparse}
    keys |= maybe(r, moe_layer_freq=layer_list(r, keys, [0, 1]))
    vision = tower(r, "num_hidden_layers", "spatial_merge_size", "temporal_patch_size") | {"num_attention_heads": 2}
    return {"text_config": keys, "vision_config": vision, "projector_hidden_size": 10, "image_token_index": IMAGE_TOKEN}


def deepseek_v4(r: Random) -> Keys:
    keys = text(r) | window(r) | {"head_dim": 16, "qk_rope_head_dim": 4, "q_lora_rank": 10, "o_groups": 2}
    keys |= {"moe_intermediate_size": keys.pop("intermediate_size"), "o_lora_rank": 7, "n_routed_experts": 5}
    keys |= {"num_experts_per_tok": 2, "index_n_heads": 40, "index_head_dim": 8, "index_topk": 3}
    keys |= {"num_hash_layers": r.randint(0, 2), "compress_rate_csa": r.randint(2, 4), "compress_rate_hca": 5}
    yarn = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 12}
    ratios = [4, *layer_list(r, keys, [0, 4, 128])]
    return keys | maybe(r, compress_ratios=ratios, rope_scaling=yarn, swiglu_limit=0.7, hc_mult=3, hc_sinkhorn_iters=3)


def t5(r: Random) -> Keys:
    keys = {"vocab_size": 50, "d_model": 20, "d_kv": 6, "d_ff": 30, "num_layers": 2, "num_heads": r.randint(2, 4)}
    keys |= {"relative_attention_num_buckets": r.choice([8, 12]), "relative_attention_max_distance": r.choice([9, 16])}
    kind = r.choice(["gated-gelu", "gated-silu", "gelu"])
    return keys | maybe(r, num_decoder_layers=3, feed_forward_proj=kind, tie_word_embeddings=False)


def whisper(r: Random) -> Keys:
    sizes = {
        f"{part}_{name}": r.choice(values)
        for part in ("encoder", "decoder")
        for name, values in (("layers", [1, 2]), ("attention_heads", [2, 3]), ("ffn_dim", [10, 30]))
    }
    keys = {"vocab_size": 50, "d_model": 24, "num_mel_bins": 5, "max_source_positions": 11, "max_target_positions": 30}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1)
    return keys | sizes | tokens | flags(r, "scale_embedding", "tie_word_embeddings")


def gpt2(r: Random) -> Keys:
    names = r.choice([("n_embd", "n_head", "n_layer"), ("hidden_size", "num_attention_heads", "num_hidden_layers")])
    keys = dict(zip(names, (r.choice([24, 36]), r.choice([2, 3]), r.randint(2, 3)), strict=True)) | {"vocab_size": 50}
    keys |= flags(r, "scale_attn_weights", "scale_attn_by_inverse_layer_idx", "tie_word_embeddings")
    return keys | {"n_positions": 30, "pad_token_id": 7} | maybe(r, n_inner=40, activation_function="relu2")


def bert(r: Random) -> Keys:
    return text(r) | labels(r) | {"max_position_embeddings": 30} | maybe(r, type_vocab_size=3)


def vit(r: Random) -> Keys:
    sizes = {"image_size": r.choice([24, [16, 26]]), "patch_size": r.choice([8, [4, 6]])}
    options = maybe(r, head_dim=10, num_channels=1, pooler_output_size=7, pooler_act="gelu")
    return encoder(r) | sizes | options | flags(r, "qkv_bias") | maybe(r, id2label={})


CASES: dict[str, Callable[[Random], Keys]] = {
    "LlamaForCausalLM": llama,
    "LlamaModel": llama,
    "LlamaForSequenceClassification": lambda r: llama(r) | labels(r),
    "LlamaForTokenClassification": lambda r: llama(r) | labels(r),
    "LlamaForQuestionAnswering": llama,
    "MistralForCausalLM": mistral,
    "MixtralForCausalLM": lambda r: mistral(r) | experts(r, "num_experts", "num_local_experts"),
    "Qwen2ForCausalLM": qwen,
    "Qwen2MoeForCausalLM": qwen2_moe,
    "Qwen3ForCausalLM": lambda r: qwen(r, "attention_bias"),
    "Qwen3MoeForCausalLM": qwen3_moe,
    "DeepseekV3ForCausalLM": lambda r: deepseek(r) | maybe(r, q_lora_rank=None, rope_interleave=False),
    "DeepseekV32ForCausalLM": indexed,
    "GlmMoeDsaForCausalLM": glm,
    "MiniMaxM2ForCausalLM": minimax,
    "MiMoV2FlashForCausalLM": mimo,
    "GptOssForCausalLM": gpt_oss,
    "Gemma2ForCausalLM": gemma2,
    "Gemma3ForCausalLM": gemma3,
    "Phi3ForCausalLM": phi3,
    "Olmo2ForCausalLM": lambda r: decoder(r, "attention_bias"),
    "GPTNeoXForCausalLM": gpt_neox,
    "GPTNeoXForTokenClassification": gpt_neox,
    "Qwen3VLForConditionalGeneration": qwen3_vl,
    "Qwen3VLMoeForConditionalGeneration": lambda r: qwen3_vl(r, sparse=True),
    "Qwen3NextForCausalLM": qwen3_next,
    "Qwen3NextForSequenceClassification": qwen3_next,
    "Qwen3_5ForCausalLM": qwen3_5_text,
    "Qwen3_5MoeForCausalLM": lambda r: qwen3_5_text(r) | shared_experts(r),
    "Qwen3_5ForConditionalGeneration": lambda r: qwen_vl(r, gated_delta(r)),
    "Qwen3_5MoeForConditionalGeneration": lambda r: qwen_vl(r, gated_delta(r) | shared_experts(r)),
    "Mamba2ForCausalLM": mamba2,
    "Mamba2Model": mamba2,
    "NemotronHForCausalLM": nemotron_h,
    "Llama4ForCausalLM": llama4_text,
    "Llama4ForConditionalGeneration": llama4,
    "Gemma4ForCausalLM": gemma4_text,
    "Gemma4ForConditionalGeneration": gemma4,
    "MiniMaxM3SparseForConditionalGeneration": minimax_m3,
    "DeepseekV4ForCausalLM": deepseek_v4,
    "T5ForConditionalGeneration": t5,
    "T5Model": t5,
    "T5EncoderModel": t5,
    "WhisperForConditionalGeneration": whisper,
    "WhisperModel": whisper,
    "GPT2LMHeadModel": gpt2,
    "GPT2Model": gpt2,
    "GPT2DoubleHeadsModel": gpt2,
    "GPT2ForSequenceClassification": lambda r: gpt2(r) | labels(r),
    "GPT2ForTokenClassification": gpt2,
    "GPT2ForQuestionAnswering": gpt2,
    "BertModel": bert,
    "BertForMaskedLM": bert,
    "BertLMHeadModel": lambda r: bert(r) | {"is_decoder": True},
    "BertForPreTraining": bert,
    "BertForNextSentencePrediction": bert,
    "BertForSequenceClassification": bert,
    "BertForTokenClassification": bert,
    "BertForQuestionAnswering": lambda r: bert(r) | {"num_labels": 2},
    "ViTModel": vit,
    "ViTForImageClassification": vit,
}
