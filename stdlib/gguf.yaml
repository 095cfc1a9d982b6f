# What the architectures of GGUF are in the terms of transformers. An entry has these parts:
#
#   like      Another entry. Its keys and tensors count too, where this one does not name them.
#   instead   An expression for another entry, which stands in for this one.
#   required  The keys that a file must have.
#   refused   The keys that a file must not have, unless they are 0.
#   ignored   The keys that cannot matter. Any other key that is not read gets a note.
#   config    The config.json, with an expression for each value.
#   tensors   transformers' name for each tensor, or null for one that is no weight. A name without
#             .weight or .bias stands for both, and transformers' name takes the same ending. N is
#             a layer and E an expert. If only transformers' name has an E, the file stacks the
#             experts on its first axis. With `name` in a map, these say what llama.cpp did:
#               odd_rows           It moved every other row to this tensor.
#               transposed         It transposed the matrix.
#               squeezed           It made a vector of a matrix with one row.
#               interleaved_heads  It interleaved the halves of each of so many heads.
#               offset             It added this to each value.
#
# Keys are written without the architecture's name in front. An expression that has no value, such as
# null, is left out of the configuration. Apart from plain values and maps, there are these:
#
#   $KEY                                 The value of a key, if the file has it.
#   {$first: [A, B]}                     The first that has a value.
#   {$same: [A, B]}                      The same, but all that have a value must agree.
#   {$ratio: [A, B]}                     A divided by B.
#   {$if: A, then: B, else: C}           B if A has a value other than 0 and false.
#   {$match: A, cases: {…}, else: B}     The case for the value of A. Without `else`, a value that
#                                        has no case is an error.
#   {$rows: TENSOR}, {$values: TENSOR}   A tensor's first size, or its numbers, if the file has it.

architectures:
  llama:
    like: llama_layout
    instead: {$if: $expert_count, then: mixtral}
    config:
      model_type: llama
      architectures: [LlamaForCausalLM]
      attention_bias: {$if: {$rows: blk.0.attn_q.bias}, then: true, else: false}
      mlp_bias: {$if: {$rows: blk.0.ffn_up.bias}, then: true, else: false}

  qwen2:
    like: decoder
    config:
      model_type: qwen2
      architectures: [Qwen2ForCausalLM]

  qwen3:
    like: decoder
    config:
      model_type: qwen3
      architectures: [Qwen3ForCausalLM]
      head_dim:
        $first:
          - {$same: [$attention.key_length, $attention.value_length, $rope.dimension_count]}
          - {$ratio: [$embedding_length, $attention.head_count]}
      attention_bias: {$if: {$rows: blk.0.attn_q.bias}, then: true, else: false}

  qwen2moe:
    like: qwen_mixture
    config:
      model_type: qwen2_moe
      architectures: [Qwen2MoeForCausalLM]
      norm_topk_prob: false
      shared_expert_intermediate_size:
        $first: [$expert_shared_feed_forward_length, {$rows: blk.0.ffn_up_shexp.weight}]
    tensors:
      blk.N.ffn_gate_inp_shexp: {name: model.layers.N.mlp.shared_expert_gate, squeezed: true}
      blk.N.ffn_gate_shexp: model.layers.N.mlp.shared_expert.gate_proj
      blk.N.ffn_up_shexp: model.layers.N.mlp.shared_expert.up_proj
      blk.N.ffn_down_shexp: model.layers.N.mlp.shared_expert.down_proj

  qwen3moe:
    like: qwen_mixture
    ignored: [expert_shared_feed_forward_length]
    config:
      model_type: qwen3_moe
      architectures: [Qwen3MoeForCausalLM]
      norm_topk_prob: true

  # The files do not say how the scores are scaled. llama.cpp goes by the number of layers.
  gemma2:
    like: gemma_layout
    config:
      model_type: gemma2
      architectures: [Gemma2ForCausalLM]
      attn_logit_softcapping: $attn_logit_softcapping
      query_pre_attn_scalar:
        $match: $block_count
        cases: {"46": {$ratio: [$embedding_length, $attention.head_count]}}
        else: $attention.key_length

  gemma3:
    like: gemma_layout
    config:
      model_type: gemma3_text
      architectures: [Gemma3ForCausalLM]
      rope_local_base_freq: $rope.freq_base_swa
      sliding_window_pattern:
        $if: $attention.sliding_window
        then: $attention.sliding_window_pattern
        else: 1
      query_pre_attn_scalar:
        $match: $block_count
        cases: {"62": {$ratio: [$embedding_length, $attention.head_count]}}
        else: $attention.key_length

  phi3:
    like: decoder
    config:
      model_type: phi3
      architectures: [Phi3ForCausalLM]
      head_dim: null
      partial_rotary_factor:
        $ratio: [$rope.dimension_count, {$ratio: [$embedding_length, $attention.head_count]}]
      sliding_window: {$if: $attention.sliding_window, then: $attention.sliding_window}
      original_max_position_embeddings: $rope.scaling.original_context_length
      rope_scaling:
        $if: {$rows: rope_factors_long.weight}
        then:
          rope_type: longrope
          short_factor: {$values: rope_factors_short.weight}
          long_factor: {$values: rope_factors_long.weight}
          attention_factor: $rope.scaling.attn_factor
    tensors:
      rope_factors_short: null
      rope_factors_long: null
      blk.N.attn_qkv: model.layers.N.self_attn.qkv_proj
      blk.N.ffn_up: model.layers.N.mlp.gate_up_proj

  olmo2:
    like: decoder
    refused: [attention.sliding_window] # OLMo 3 goes under the same name.
    config:
      model_type: olmo2
      architectures: [Olmo2ForCausalLM]
    tensors:
      blk.N.post_attention_norm: model.layers.N.post_attention_layernorm
      blk.N.post_ffw_norm: model.layers.N.post_feedforward_layernorm

  gpt-oss:
    like: decoder
    required: [expert_count, expert_used_count, attention.key_length, attention.sliding_window]
    config:
      model_type: gpt_oss
      architectures: [GptOssForCausalLM]
      intermediate_size: {$same: [$feed_forward_length, $expert_feed_forward_length]}
      num_local_experts: $expert_count
      num_experts_per_tok: $expert_used_count
      sliding_window: $attention.sliding_window
      rope_scaling: null
      rope_parameters:
        rope_type: {$first: [$rope.scaling.type, default]}
        factor: $rope.scaling.factor
        original_max_position_embeddings: $rope.scaling.original_context_length
        beta_fast: $rope.scaling.yarn_beta_fast
        beta_slow: $rope.scaling.yarn_beta_slow
        truncate: {$first: [$rope.scaling.yarn_truncate, false]}
    tensors:
      blk.N.attn_sinks.weight: model.layers.N.self_attn.sinks
      blk.N.post_attention_norm: model.layers.N.post_attention_layernorm
      blk.N.ffn_gate_inp: model.layers.N.mlp.router
      blk.N.ffn_gate_exps.weight:
        name: model.layers.N.mlp.experts.E.gate_up_proj
        odd_rows: blk.N.ffn_up_exps.weight
        transposed: true
      blk.N.ffn_gate_exps.bias:
        name: model.layers.N.mlp.experts.E.gate_up_proj_bias
        odd_rows: blk.N.ffn_up_exps.bias
      blk.N.ffn_down_exps.weight: {name: model.layers.N.mlp.experts.E.down_proj, transposed: true}
      blk.N.ffn_down_exps.bias: model.layers.N.mlp.experts.E.down_proj_bias

  gpt2:
    required: [block_count, embedding_length, attention.head_count]
    # The tensors say these better: llama.cpp writes four times the width, whatever they have.
    ignored: [context_length, feed_forward_length]
    config:
      model_type: gpt2
      architectures: [GPT2LMHeadModel]
      vocab_size: {$rows: token_embd.weight}
      n_positions: {$rows: position_embd.weight}
      n_layer: $block_count
      n_embd: $embedding_length
      n_head: $attention.head_count
      n_inner: {$rows: blk.0.ffn_up.weight}
      layer_norm_epsilon: $attention.layer_norm_epsilon
      tie_word_embeddings: {$if: {$rows: output.weight}, then: false, else: true}
    tensors:
      token_embd: transformer.wte
      position_embd: transformer.wpe
      output_norm: transformer.ln_f
      output: lm_head
      blk.N.attn_norm: transformer.h.N.ln_1
      blk.N.attn_qkv: {name: transformer.h.N.attn.c_attn, transposed: true}
      blk.N.attn_output: {name: transformer.h.N.attn.c_proj, transposed: true}
      blk.N.ffn_norm: transformer.h.N.ln_2
      blk.N.ffn_up: {name: transformer.h.N.mlp.c_fc, transposed: true}
      blk.N.ffn_down: {name: transformer.h.N.mlp.c_proj, transposed: true}

shared:
  decoder:
    required: [block_count, embedding_length, feed_forward_length, attention.head_count]
    refused: [pooling_type, nextn_predict_layers]
    ignored: [vocab_size, expert_used_count, rope.scaling.finetuned]
    config:
      vocab_size: {$rows: token_embd.weight}
      max_position_embeddings: $context_length
      num_hidden_layers: $block_count
      hidden_size: $embedding_length
      intermediate_size: $feed_forward_length
      num_attention_heads: $attention.head_count
      num_key_value_heads: {$first: [$attention.head_count_kv, $attention.head_count]}
      head_dim: {$same: [$attention.key_length, $attention.value_length, $rope.dimension_count]}
      rms_norm_eps: $attention.layer_norm_rms_epsilon
      is_causal: $attention.causal
      tie_word_embeddings: {$if: {$rows: output.weight}, then: false, else: true}
      rope_theta: {$first: [$rope.freq_base, 10000]}
      rope_scaling:
        # Llama 3's scaling is stored as its result, a divisor for each frequency.
        $if: {$rows: rope_freqs.weight}
        then:
          rope_type: longrope
          short_factor: {$values: rope_freqs.weight}
          long_factor: {$values: rope_freqs.weight}
          factor: 1.0
          attention_factor: 1.0
          original_max_position_embeddings: $context_length
        else:
          $match:
            $first:
              - $rope.scaling.type
              - {$if: {$first: [$rope.scaling.factor, $rope.scale_linear]}, then: linear}
          cases:
            none: null
            linear: {rope_type: linear, factor: {$first: [$rope.scaling.factor, $rope.scale_linear]}}
            yarn:
              rope_type: yarn
              factor: $rope.scaling.factor
              original_max_position_embeddings: $rope.scaling.original_context_length
              attention_factor: $rope.scaling.yarn_attn_factor
              beta_fast: $rope.scaling.yarn_beta_fast
              beta_slow: $rope.scaling.yarn_beta_slow
              truncate: $rope.scaling.yarn_truncate
    tensors:
      rope_freqs: null
      token_embd: model.embed_tokens
      output_norm: model.norm
      output: lm_head
      blk.N.attn_norm: model.layers.N.input_layernorm
      blk.N.attn_q: model.layers.N.self_attn.q_proj
      blk.N.attn_k: model.layers.N.self_attn.k_proj
      blk.N.attn_v: model.layers.N.self_attn.v_proj
      blk.N.attn_output: model.layers.N.self_attn.o_proj
      blk.N.attn_q_norm: model.layers.N.self_attn.q_norm
      blk.N.attn_k_norm: model.layers.N.self_attn.k_norm
      blk.N.ffn_norm: model.layers.N.post_attention_layernorm
      blk.N.ffn_gate: model.layers.N.mlp.gate_proj
      blk.N.ffn_up: model.layers.N.mlp.up_proj
      blk.N.ffn_down: model.layers.N.mlp.down_proj

  # Here llama.cpp rotates neighbouring features, where transformers pairs the halves of a head.
  llama_layout:
    like: decoder
    tensors:
      blk.N.attn_q:
        name: model.layers.N.self_attn.q_proj
        interleaved_heads: $attention.head_count
      blk.N.attn_k:
        name: model.layers.N.self_attn.k_proj
        interleaved_heads: {$first: [$attention.head_count_kv, $attention.head_count]}

  mixtral:
    like: llama_layout
    required: [expert_used_count]
    config:
      model_type: mixtral
      architectures: [MixtralForCausalLM]
      num_local_experts: $expert_count
      num_experts_per_tok: $expert_used_count
    tensors:
      blk.N.ffn_gate_inp: model.layers.N.block_sparse_moe.gate
      blk.N.ffn_gate_exps: model.layers.N.block_sparse_moe.experts.E.w1
      blk.N.ffn_down_exps: model.layers.N.block_sparse_moe.experts.E.w2
      blk.N.ffn_up_exps: model.layers.N.block_sparse_moe.experts.E.w3
      # Older files have a tensor for each expert.
      blk.N.ffn_gate.E: model.layers.N.block_sparse_moe.experts.E.w1
      blk.N.ffn_down.E: model.layers.N.block_sparse_moe.experts.E.w2
      blk.N.ffn_up.E: model.layers.N.block_sparse_moe.experts.E.w3

  qwen_mixture:
    like: decoder
    required: [expert_count, expert_used_count]
    config:
      num_experts: $expert_count
      num_experts_per_tok: $expert_used_count
      moe_intermediate_size:
        $first: [$expert_feed_forward_length, {$ratio: [$feed_forward_length, $expert_used_count]}]
    tensors:
      blk.N.ffn_gate_inp: model.layers.N.mlp.gate
      blk.N.ffn_gate_exps: model.layers.N.mlp.experts.E.gate_proj
      blk.N.ffn_up_exps: model.layers.N.mlp.experts.E.up_proj
      blk.N.ffn_down_exps: model.layers.N.mlp.experts.E.down_proj

  # transformers adds 1 to the weight of a norm as it runs.
  gemma_layout:
    like: decoder
    required: [attention.key_length]
    config:
      sliding_window: $attention.sliding_window
      final_logit_softcapping: $final_logit_softcapping
    tensors:
      output_norm: {name: model.norm, offset: 1}
      blk.N.attn_norm: {name: model.layers.N.input_layernorm, offset: 1}
      blk.N.attn_q_norm: {name: model.layers.N.self_attn.q_norm, offset: 1}
      blk.N.attn_k_norm: {name: model.layers.N.self_attn.k_norm, offset: 1}
      blk.N.post_attention_norm: {name: model.layers.N.post_attention_layernorm, offset: 1}
      blk.N.ffn_norm: {name: model.layers.N.pre_feedforward_layernorm, offset: 1}
      blk.N.post_ffw_norm: {name: model.layers.N.post_feedforward_layernorm, offset: 1}
