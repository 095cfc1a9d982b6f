# What the architectures of GGUF are in the terms of transformers. An entry has these parts:
#
#   like      Other entries. Their keys and tensors count too, where no earlier one names them.
#   instead   An expression for another entry, which stands in for this one.
#   required  The keys that a file must have.
#   refused   The keys that a file must not have, unless they are 0.
#   ignored   The keys that cannot matter. Any other key that is not read gets a note.
#   config    The config.json, with an expression for each value.
#   orders    Orders of rows or columns, by the names under which tensors use them.
#   tensors   transformers' name for each tensor, or null for one that is no weight. A name without
#             .weight or .bias stands for both, and transformers' name takes the same ending. N is
#             a layer and E an expert. If only transformers' name has an E, the file stacks the
#             experts on its first axis. A list of names splits the tensor. With `name` in a map,
#             these say what llama.cpp did, and are undone in this order:
#               from_row, before_row  Only these rows are transformers' tensor.
#               transposed_blocks     It swapped the last two axes.
#               and                   It moved the remaining rows to this tensor.
#               rows, columns         It changed their order: see Turns in formats/translation.h.
#               transposed            It transposed the matrix.
#               offset                It added this to each value.
#               negated_exp           It stored -exp(value).
#               shape                 transformers has this shape, where one -1 stands for the rest.
#
# Keys are written without the architecture's name in front. An expression that has no value, such as
# null, is left out of the configuration. Apart from plain values and maps, there are these:
#
#   $KEY                                 The value of a key, if the file has it.
#   {$first: [A, B]}                     The first that has a value.
#   {$same: [A, B]}                      The same, but all that have a value must agree.
#   {$ratio: [A, B]}                     A divided by B. Likewise $product and $difference.
#   {$count: 1, in: A}                   How often a list holds a number.
#   $null                                A null that stays in the configuration.
#   $layer_count                         The blocks, less those that only predict further tokens.
#   {$layers: A}                         A list of the values that A has for the layers. In A, a key
#                                        that is a list gives the layer's item, and N is its number.
#   {$any_layer: A}                      The first of those.
#   {$if: A, then: B, else: C}           B if A has a value other than 0 and false.
#   {$match: A, cases: {…}, else: B}     The case for the value of A. Without `else`, a value that
#                                        has no case is an error.
#   {$rows: TENSOR}, {$values: TENSOR}   A tensor's first size, or its numbers, if the file has it.

architectures:
  llama:
    like: [llama_layout]
    instead: {$if: $expert_count, then: mixtral}
    config:
      model_type: llama
      architectures: [LlamaForCausalLM]
      attention_bias: {$if: {$rows: blk.0.attn_q.bias}, then: true, else: false}
      mlp_bias: {$if: {$rows: blk.0.ffn_up.bias}, then: true, else: false}

  qwen2:
    like: [decoder]
    config:
      model_type: qwen2
      architectures: [Qwen2ForCausalLM]

  qwen3:
    like: [decoder]
    config:
      model_type: qwen3
      architectures: [Qwen3ForCausalLM]
      head_dim:
        $first:
          - {$same: [$attention.key_length, $attention.value_length, $rope.dimension_count]}
          - {$ratio: [$embedding_length, $attention.head_count]}
      attention_bias: {$if: {$rows: blk.0.attn_q.bias}, then: true, else: false}

  qwen2moe:
    like: [shared_expert, qwen_mixture, decoder]
    config:
      model_type: qwen2_moe
      architectures: [Qwen2MoeForCausalLM]
      norm_topk_prob: false

  qwen3moe:
    like: [qwen_mixture, decoder]
    ignored: [expert_shared_feed_forward_length]
    config:
      model_type: qwen3_moe
      architectures: [Qwen3MoeForCausalLM]
      norm_topk_prob: true

  # The tower is in a file of its own, and for text the sections of the rotation are all alike.
  qwen3vl:
    like: [qwen3]
    ignored: [n_deepstack_layers, rope.dimension_sections]

  qwen3vlmoe:
    like: [qwen3moe]
    ignored: [n_deepstack_layers, rope.dimension_sections]

  qwen3next:
    like: [shared_expert, qwen_mixture, qwen_hybrid]
    config:
      model_type: qwen3_next
      architectures: [Qwen3NextForCausalLM]
    tensors:
      blk.N.ssm_in: model.layers.N.linear_attn.in_proj_qkvz
      blk.N.attn_qkv:
        name: model.layers.N.linear_attn.in_proj_qkvz
        and: blk.N.attn_gate
        rows:
          pieces:
            - {$product: [$ssm.group_count, $ssm.state_size]}
            - {$product: [$ssm.group_count, $ssm.state_size]}
            - $ssm.inner_size
            - $ssm.inner_size
          groups: $ssm.group_count
      blk.N.ssm_ba: model.layers.N.linear_attn.in_proj_ba
      blk.N.ssm_conv1d: {name: model.layers.N.linear_attn.conv1d, shape: [-1, 1, $ssm.conv_kernel]}
      blk.N.ssm_a: {name: model.layers.N.linear_attn.A_log, negated_exp: true}
      blk.N.ssm_dt.bias: model.layers.N.linear_attn.dt_bias
      blk.N.ssm_out: model.layers.N.linear_attn.out_proj

  qwen35:
    like: [tiled_value_heads]
    config:
      model_type: qwen3_5_text
      architectures: [Qwen3_5ForCausalLM]

  qwen35moe:
    like: [shared_expert, qwen_mixture, tiled_value_heads]
    config:
      model_type: qwen3_5_moe_text
      architectures: [Qwen3_5MoeForCausalLM]

  # The files do not say how the scores are scaled. llama.cpp goes by the number of layers.
  gemma2:
    like: [gemma_layout]
    config:
      model_type: gemma2
      architectures: [Gemma2ForCausalLM]
      attn_logit_softcapping: $attn_logit_softcapping
      query_pre_attn_scalar:
        $match: $block_count
        cases: {"46": {$ratio: [$embedding_length, $attention.head_count]}}
        else: $attention.key_length

  gemma3:
    like: [gemma_layout]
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

  gemma4:
    like: [decoder]
    instead: {$if: $expert_count, then: gemma4_mixture}
    required: [attention.key_length_swa, attention.sliding_window, attention.sliding_window_pattern]
    config:
      model_type: gemma4_text
      architectures: [Gemma4ForCausalLM]
      layer_types:
        $layers: {$if: $attention.sliding_window_pattern, then: sliding_attention, else: full_attention}
      sliding_window: $attention.sliding_window
      intermediate_size: {$any_layer: $feed_forward_length}
      use_double_wide_mlp:
        $first:
          - $any_layer:
              $if: {$difference: [$feed_forward_length, {$rows: blk.0.ffn_up.weight}]}
              then: true
          - false
      head_dim: {$same: [$attention.key_length_swa, $attention.value_length_swa, $rope.dimension_count_swa]}
      global_head_dim: {$same: [$attention.key_length, $attention.value_length, $rope.dimension_count]}
      num_key_value_heads:
        $any_layer: {$if: $attention.sliding_window_pattern, then: $attention.head_count_kv}
      num_global_key_value_heads:
        $any_layer: {$if: $attention.sliding_window_pattern, else: $attention.head_count_kv}
      attention_k_eq_v:
        $any_layer:
          $if: $attention.sliding_window_pattern
          else: {$if: {$rows: blk.N.attn_v.weight}, then: false, else: true}
      num_kv_shared_layers: $attention.shared_kv_layers
      hidden_size_per_layer_input: {$first: [$embedding_length_per_layer_input, 0]}
      vocab_size_per_layer_input: {$rows: per_layer_token_embd.weight}
      final_logit_softcapping: $final_logit_softcapping
      rope_theta: null
      rope_scaling: null
      rope_parameters:
        sliding_attention: {rope_theta: {$first: [$rope.freq_base_swa, 10000]}}
        full_attention:
          rope_type: proportional
          rope_theta: {$first: [$rope.freq_base, 10000]}
          # The pairs that stand still have a huge divisor.
          partial_rotary_factor:
            $ratio: [{$count: 1, in: {$values: rope_freqs.weight}}, {$rows: rope_freqs.weight}]
    tensors:
      per_layer_token_embd: model.embed_tokens_per_layer
      per_layer_model_proj: model.per_layer_model_projection
      per_layer_proj_norm: model.per_layer_projection_norm
      blk.N.inp_gate: model.layers.N.per_layer_input_gate
      blk.N.proj: model.layers.N.per_layer_projection
      blk.N.post_norm: model.layers.N.post_per_layer_input_norm
      blk.N.post_attention_norm: model.layers.N.post_attention_layernorm
      blk.N.ffn_norm: model.layers.N.pre_feedforward_layernorm
      blk.N.post_ffw_norm: model.layers.N.post_feedforward_layernorm
      blk.N.layer_output_scale.weight: model.layers.N.layer_scalar

  # The files do not say which layers have chunks and norms. These are llama.cpp's own rules.
  llama4:
    like: [decoder]
    required: [expert_count, expert_used_count, expert_feed_forward_length, interleave_moe_layer_step]
    config:
      model_type: llama4_text
      architectures: [Llama4ForCausalLM]
      intermediate_size: $expert_feed_forward_length
      intermediate_size_mlp: $feed_forward_length
      num_local_experts: $expert_count
      num_experts_per_tok: $expert_used_count
      interleave_moe_layer_step: $interleave_moe_layer_step
      use_qk_norm: {$match: $expert_count, cases: {"128": false}, else: true}
      layer_types: {$match: $attention.sliding_window, cases: {"0": {$layers: full_attention}}, else: null}
      no_rope_layers:
        $if: $attention.rope_pattern
        then: {$layers: {$if: $attention.rope_pattern, then: 1, else: 0}}
        else: {$match: $attention.sliding_window, cases: {"0": {$layers: 1}}, else: null}
    tensors:
      blk.N.ffn_gate: model.layers.N.feed_forward.gate_proj
      blk.N.ffn_up: model.layers.N.feed_forward.up_proj
      blk.N.ffn_down: model.layers.N.feed_forward.down_proj
      blk.N.ffn_gate_inp: model.layers.N.feed_forward.router
      blk.N.ffn_gate_exps.weight:
        name: model.layers.N.feed_forward.experts.E.gate_up_proj
        and: blk.N.ffn_up_exps.weight
        transposed: true
      blk.N.ffn_down_exps.weight: {name: model.layers.N.feed_forward.experts.E.down_proj, transposed: true}
      blk.N.ffn_gate_shexp: model.layers.N.feed_forward.shared_expert.gate_proj
      blk.N.ffn_up_shexp: model.layers.N.feed_forward.shared_expert.up_proj
      blk.N.ffn_down_shexp: model.layers.N.feed_forward.shared_expert.down_proj

  deepseek2:
    like: [grouped_routing, qwen_mixture, decoder]
    required: [attention.kv_lora_rank, rope.dimension_count, expert_shared_count]
    refused: [attention.temperature_scale]
    ignored: [attention.key_length, attention.value_length]
    config:
      model_type: deepseek_v3
      architectures: [DeepseekV3ForCausalLM]
      head_dim: null
      q_lora_rank: {$first: [$attention.q_lora_rank, $null]}
      kv_lora_rank: $attention.kv_lora_rank
      qk_rope_head_dim: $rope.dimension_count
      qk_nope_head_dim:
        $difference: [{$first: [$attention.key_length_mla, $attention.key_length]}, $rope.dimension_count]
      v_head_dim: {$first: [$attention.value_length_mla, $attention.value_length]}
      first_k_dense_replace: {$first: [$leading_dense_block_count, 0]}
      n_shared_experts: $expert_shared_count
      # DeepSeek-V2 goes under the same name, and is refused for its softmax.
      scoring_func:
        $match: {$first: [$expert_gating_func, {$any_layer: {$if: {$rows: blk.N.exp_probs_b.bias}, then: 2}}]}
        cases: {"2": sigmoid}
        else: softmax
    tensors:
      blk.N.attn_q_a: model.layers.N.self_attn.q_a_proj
      blk.N.attn_q_a_norm: model.layers.N.self_attn.q_a_layernorm
      blk.N.attn_q_b: model.layers.N.self_attn.q_b_proj
      blk.N.attn_kv_a_mqa: model.layers.N.self_attn.kv_a_proj_with_mqa
      blk.N.attn_kv_a_norm: model.layers.N.self_attn.kv_a_layernorm
      blk.N.attn_kv_b: model.layers.N.self_attn.kv_b_proj
      blk.N.attn_k_b:
        name: model.layers.N.self_attn.kv_b_proj
        transposed_blocks: true
        and: blk.N.attn_v_b
        rows:
          pieces:
            - $product:
                - $attention.head_count
                - {$difference: [$attention.key_length_mla, $rope.dimension_count]}
            - {$product: [$attention.head_count, $attention.value_length_mla]}
          groups: $attention.head_count
      blk.N.exp_probs_b.bias: model.layers.N.mlp.gate.e_score_correction_bias
      blk.N.ffn_gate_shexp: model.layers.N.mlp.shared_experts.gate_proj
      blk.N.ffn_up_shexp: model.layers.N.mlp.shared_experts.up_proj
      blk.N.ffn_down_shexp: model.layers.N.mlp.shared_experts.down_proj

  deepseek32:
    like: [indexer, deepseek2]
    config:
      model_type: deepseek_v32
      architectures: [DeepseekV32ForCausalLM]

  glm-dsa:
    like: [indexer, deepseek2]
    config:
      model_type: glm_moe_dsa
      architectures: [GlmMoeDsaForCausalLM]
      indexer_types:
        $layers:
          $if: {$first: [$attention.indexer.types, {$rows: blk.N.indexer.proj.weight}]}
          then: full
          else: shared

  minimax-m2:
    like: [numbered_mixture, decoder]
    required: [attention.key_length]
    config:
      model_type: minimax_m2
      architectures: [MiniMaxM2ForCausalLM]
      intermediate_size: {$same: [$feed_forward_length, $expert_feed_forward_length]}
      head_dim: {$same: [$attention.key_length, $attention.value_length]}
      rotary_dim: $rope.dimension_count
      scoring_func: {$match: $expert_gating_func, cases: {"2": sigmoid}}
    tensors:
      blk.N.exp_probs_b.bias: model.layers.N.block_sparse_moe.e_score_correction_bias

  mamba2:
    like: [mamba_layers]
    required: [block_count, embedding_length]
    ignored: [context_length, feed_forward_length, attention.head_count]
    config:
      model_type: mamba2
      architectures: [Mamba2ForCausalLM]
      vocab_size: {$rows: token_embd.weight}
      num_hidden_layers: $block_count
      hidden_size: $embedding_length
      expand: {$ratio: [$ssm.inner_size, $embedding_length]}
      num_heads: $ssm.time_step_rank
      head_dim: {$ratio: [$ssm.inner_size, $ssm.time_step_rank]}
      state_size: $ssm.state_size
      layer_norm_epsilon: $attention.layer_norm_rms_epsilon
      tie_word_embeddings: {$if: {$rows: output.weight}, then: false, else: true}

  nemotron_h:
    like: [mamba_layers]
    required: [block_count, embedding_length, attention.head_count, attention.key_length]
    # Its attention has no positions, so llama.cpp's order of the queries and keys changes nothing.
    ignored: [vocab_size, rope.dimension_count, rope.freq_base, rope.scaling.finetuned]
    config:
      model_type: nemotron_h
      architectures: [NemotronHForCausalLM]
      vocab_size: {$rows: token_embd.weight}
      max_position_embeddings: $context_length
      hidden_size: $embedding_length
      layers_block_type:
        $layers:
          $first:
            - {$if: {$rows: blk.N.ssm_in.weight}, then: mamba}
            - {$if: $attention.head_count_kv, then: attention}
            - {$if: {$rows: blk.N.ffn_gate_inp.weight}, then: moe, else: mlp}
      intermediate_size: {$any_layer: {$if: $feed_forward_length, then: $feed_forward_length}}
      mlp_bias: {$any_layer: {$if: {$first: [{$rows: blk.N.ffn_up.bias}, {$rows: blk.N.ffn_up_shexp.bias}]}, then: true}}
      num_attention_heads: $attention.head_count
      num_key_value_heads: {$any_layer: {$if: $attention.head_count_kv, then: $attention.head_count_kv}}
      head_dim: {$same: [$attention.key_length, $attention.value_length]}
      mamba_num_heads: $ssm.time_step_rank
      mamba_head_dim: {$ratio: [$ssm.inner_size, $ssm.time_step_rank]}
      ssm_state_size: $ssm.state_size
      layer_norm_epsilon: {$first: [$attention.layer_norm_epsilon, $attention.layer_norm_rms_epsilon]}
    tensors:
      blk.N.attn_q: backbone.layers.N.mixer.q_proj
      blk.N.attn_k: backbone.layers.N.mixer.k_proj
      blk.N.attn_v: backbone.layers.N.mixer.v_proj
      blk.N.attn_output: backbone.layers.N.mixer.o_proj
      blk.N.ffn_up: backbone.layers.N.mixer.up_proj
      blk.N.ffn_down: backbone.layers.N.mixer.down_proj

  nemotron_h_moe:
    like: [grouped_routing, nemotron_h]
    required: [expert_count, expert_used_count, expert_feed_forward_length]
    config:
      num_experts_per_tok: $expert_used_count
      moe_intermediate_size: $expert_feed_forward_length
      moe_shared_expert_intermediate_size: $expert_shared_feed_forward_length
      n_shared_experts: $expert_shared_count
      moe_latent_size: $moe_latent_size
    tensors:
      blk.N.ffn_gate_inp: backbone.layers.N.mixer.gate
      blk.N.exp_probs_b.bias: backbone.layers.N.mixer.gate.e_score_correction_bias
      blk.N.ffn_up_exps: backbone.layers.N.mixer.experts.E.up_proj
      blk.N.ffn_down_exps: backbone.layers.N.mixer.experts.E.down_proj
      blk.N.ffn_up_shexp: backbone.layers.N.mixer.shared_experts.up_proj
      blk.N.ffn_down_shexp: backbone.layers.N.mixer.shared_experts.down_proj
      blk.N.ffn_latent_down: backbone.layers.N.mixer.fc1_latent_proj
      blk.N.ffn_latent_up: backbone.layers.N.mixer.fc2_latent_proj

  gptneox:
    required: [block_count, embedding_length, attention.head_count, rope.dimension_count]
    config:
      model_type: gpt_neox
      architectures: [GPTNeoXForCausalLM]
      vocab_size: {$rows: token_embd.weight}
      max_position_embeddings: $context_length
      num_hidden_layers: $block_count
      hidden_size: $embedding_length
      intermediate_size: $feed_forward_length
      num_attention_heads: $attention.head_count
      rotary_pct: {$ratio: [{$product: [$rope.dimension_count, $attention.head_count]}, $embedding_length]}
      rotary_emb_base: $rope.freq_base
      use_parallel_residual: $use_parallel_residual
      layer_norm_eps: $attention.layer_norm_epsilon
      attention_bias: {$if: {$rows: blk.0.attn_qkv.bias}, then: true, else: false}
      tie_word_embeddings: {$if: {$rows: output.weight}, then: false, else: true}
    tensors:
      token_embd: gpt_neox.embed_in
      output_norm: gpt_neox.final_layer_norm
      output: embed_out
      blk.N.attn_norm: gpt_neox.layers.N.input_layernorm
      blk.N.attn_qkv:
        name: gpt_neox.layers.N.attention.query_key_value
        rows: {pieces: [$embedding_length], groups: $attention.head_count}
      blk.N.attn_output: gpt_neox.layers.N.attention.dense
      blk.N.ffn_norm: gpt_neox.layers.N.post_attention_layernorm
      blk.N.ffn_up: gpt_neox.layers.N.mlp.dense_h_to_4h
      blk.N.ffn_down: gpt_neox.layers.N.mlp.dense_4h_to_h

  phi3:
    like: [decoder]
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
    like: [decoder]
    refused: [attention.sliding_window] # OLMo 3 goes under the same name.
    config:
      model_type: olmo2
      architectures: [Olmo2ForCausalLM]
    tensors:
      blk.N.post_attention_norm: model.layers.N.post_attention_layernorm
      blk.N.post_ffw_norm: model.layers.N.post_feedforward_layernorm

  gpt-oss:
    like: [decoder]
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
        and: blk.N.ffn_up_exps.weight
        rows: {pieces: [$feed_forward_length], groups: $feed_forward_length}
        transposed: true
      blk.N.ffn_gate_exps.bias:
        name: model.layers.N.mlp.experts.E.gate_up_proj_bias
        and: blk.N.ffn_up_exps.bias
        rows: {pieces: [$feed_forward_length], groups: $feed_forward_length}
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
    required: [block_count, embedding_length, attention.head_count]
    refused: [pooling_type]
    ignored: [vocab_size, expert_used_count, rope.scaling.finetuned]
    config:
      vocab_size: {$rows: token_embd.weight}
      max_position_embeddings: $context_length
      num_hidden_layers: $layer_count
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
              mscale: {$product: [$rope.scaling.yarn_log_multiplier, 10]}
              mscale_all_dim: {$product: [$rope.scaling.yarn_log_multiplier, 10]}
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
    like: [decoder]
    tensors:
      blk.N.attn_q:
        name: model.layers.N.self_attn.q_proj
        rows: {blocks: $attention.head_count, pieces: [2], groups: 2}
      blk.N.attn_k:
        name: model.layers.N.self_attn.k_proj
        rows: {blocks: {$first: [$attention.head_count_kv, $attention.head_count]}, pieces: [2], groups: 2}

  mixtral:
    like: [numbered_mixture, llama_layout]
    config:
      model_type: mixtral
      architectures: [MixtralForCausalLM]

  numbered_mixture:
    required: [expert_count, expert_used_count]
    config:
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
      blk.N.ffn_gate_up_exps:
        - {name: model.layers.N.mlp.experts.E.gate_proj, before_row: $expert_feed_forward_length}
        - {name: model.layers.N.mlp.experts.E.up_proj, from_row: $expert_feed_forward_length}

  shared_expert:
    config:
      shared_expert_intermediate_size:
        $first: [$expert_shared_feed_forward_length, {$rows: blk.0.ffn_up_shexp.weight}]
    tensors:
      blk.N.ffn_gate_inp_shexp: {name: model.layers.N.mlp.shared_expert_gate, shape: [1, -1]}
      blk.N.ffn_gate_shexp: model.layers.N.mlp.shared_expert.gate_proj
      blk.N.ffn_up_shexp: model.layers.N.mlp.shared_expert.up_proj
      blk.N.ffn_down_shexp: model.layers.N.mlp.shared_expert.down_proj

  grouped_routing:
    config:
      num_experts: null
      n_routed_experts: $expert_count
      n_group: {$first: [$expert_group_count, 1]}
      topk_group: {$first: [$expert_group_used_count, $expert_group_count, 1]}
      routed_scaling_factor: {$first: [$expert_weights_scale, 1]}
      norm_topk_prob: {$first: [$expert_weights_norm, false]}

  indexer:
    required: [attention.indexer.head_count, attention.indexer.key_length, attention.indexer.top_k]
    config:
      index_n_heads: $attention.indexer.head_count
      index_head_dim: $attention.indexer.key_length
      index_topk: $attention.indexer.top_k
    tensors:
      blk.N.indexer.attn_q_b: model.layers.N.self_attn.indexer.wq_b
      blk.N.indexer.attn_k: model.layers.N.self_attn.indexer.wk
      blk.N.indexer.k_norm: model.layers.N.self_attn.indexer.k_norm
      blk.N.indexer.proj: model.layers.N.self_attn.indexer.weights_proj

  gemma4_mixture:
    like: [gemma4]
    required: [expert_used_count, expert_feed_forward_length]
    config:
      enable_moe_block: true
      num_experts: $expert_count
      top_k_experts: $expert_used_count
      moe_intermediate_size: $expert_feed_forward_length
    tensors:
      blk.N.ffn_gate_inp: model.layers.N.router.proj
      blk.N.ffn_gate_inp.scale: model.layers.N.router.scale
      blk.N.ffn_down_exps.scale: model.layers.N.router.per_expert_scale
      blk.N.ffn_gate_up_exps.weight: model.layers.N.experts.E.gate_up_proj
      blk.N.ffn_gate_exps.weight: {name: model.layers.N.experts.E.gate_up_proj, and: blk.N.ffn_up_exps.weight}
      blk.N.ffn_down_exps.weight: model.layers.N.experts.E.down_proj
      blk.N.pre_ffw_norm_2: model.layers.N.pre_feedforward_layernorm_2
      blk.N.post_ffw_norm_1: model.layers.N.post_feedforward_layernorm_1
      blk.N.post_ffw_norm_2: model.layers.N.post_feedforward_layernorm_2

  mamba_layers:
    required: [ssm.inner_size, ssm.time_step_rank, ssm.state_size, ssm.group_count, ssm.conv_kernel]
    config:
      n_groups: $ssm.group_count
      conv_kernel: $ssm.conv_kernel
      use_bias: {$any_layer: {$if: {$rows: blk.N.ssm_in.bias}, then: true}}
      use_conv_bias: {$first: [{$any_layer: {$if: {$rows: blk.N.ssm_conv1d.bias}, then: true}}, false]}
    tensors:
      token_embd: backbone.embeddings
      output_norm: backbone.norm_f
      output: lm_head
      blk.N.attn_norm: backbone.layers.N.norm
      blk.N.ssm_in: backbone.layers.N.mixer.in_proj
      blk.N.ssm_conv1d.weight: {name: backbone.layers.N.mixer.conv1d.weight, shape: [-1, 1, $ssm.conv_kernel]}
      blk.N.ssm_conv1d.bias: backbone.layers.N.mixer.conv1d.bias
      blk.N.ssm_dt.bias: backbone.layers.N.mixer.dt_bias
      blk.N.ssm_a: {name: backbone.layers.N.mixer.A_log, negated_exp: true, shape: [-1]}
      blk.N.ssm_d: {name: backbone.layers.N.mixer.D, shape: [-1]}
      blk.N.ssm_norm: {name: backbone.layers.N.mixer.norm, shape: [-1]}
      blk.N.ssm_out: backbone.layers.N.mixer.out_proj

  qwen_hybrid:
    like: [decoder]
    required:
      [attention.key_length, ssm.inner_size, ssm.time_step_rank, ssm.state_size, ssm.group_count, ssm.conv_kernel]
    ignored: [rope.dimension_sections]
    config:
      head_dim: {$same: [$attention.key_length, $attention.value_length]}
      partial_rotary_factor: {$ratio: [$rope.dimension_count, $attention.key_length]}
      full_attention_interval: $full_attention_interval
      layer_types:
        $if: $attention.recurrent_layers
        then: {$layers: {$if: $attention.recurrent_layers, then: linear_attention, else: full_attention}}
      linear_conv_kernel_dim: $ssm.conv_kernel
      linear_num_key_heads: $ssm.group_count
      linear_key_head_dim: $ssm.state_size
      linear_num_value_heads: $ssm.time_step_rank
      linear_value_head_dim: {$ratio: [$ssm.inner_size, $ssm.time_step_rank]}
    tensors:
      output_norm: {name: model.norm, offset: 1}
      blk.N.attn_norm: {name: model.layers.N.input_layernorm, offset: 1}
      blk.N.attn_q_norm: {name: model.layers.N.self_attn.q_norm, offset: 1}
      blk.N.attn_k_norm: {name: model.layers.N.self_attn.k_norm, offset: 1}
      blk.N.post_attention_norm: {name: model.layers.N.post_attention_layernorm, offset: 1}
      blk.N.ssm_norm: model.layers.N.linear_attn.norm

  # Of the value heads that share a key head, llama.cpp puts all the first ones first. Newer files also
  # join projections in pairs.
  tiled_value_heads:
    like: [qwen_hybrid]
    orders:
      heads: {pieces: [$ssm.group_count], groups: $ssm.group_count}
      values:
        pieces: [{$ratio: [{$product: [$ssm.group_count, $ssm.inner_size]}, $ssm.time_step_rank]}]
        groups: $ssm.group_count
      after_keys:
        start: {$product: [2, $ssm.group_count, $ssm.state_size]}
        pieces: [{$ratio: [{$product: [$ssm.group_count, $ssm.inner_size]}, $ssm.time_step_rank]}]
        groups: $ssm.group_count
    tensors:
      blk.N.attn_qkv: {name: model.layers.N.linear_attn.in_proj_qkv, rows: after_keys}
      blk.N.attn_gate: {name: model.layers.N.linear_attn.in_proj_z, rows: values}
      blk.N.attn_qkv_gate:
        - {name: model.layers.N.linear_attn.in_proj_qkv, before_row: {$rows: blk.N.ssm_conv1d.weight}, rows: after_keys}
        - {name: model.layers.N.linear_attn.in_proj_z, from_row: {$rows: blk.N.ssm_conv1d.weight}, rows: values}
      blk.N.ssm_beta: {name: model.layers.N.linear_attn.in_proj_b, rows: heads}
      blk.N.ssm_alpha: {name: model.layers.N.linear_attn.in_proj_a, rows: heads}
      blk.N.ssm_beta_alpha:
        - {name: model.layers.N.linear_attn.in_proj_b, before_row: $ssm.time_step_rank, rows: heads}
        - {name: model.layers.N.linear_attn.in_proj_a, from_row: $ssm.time_step_rank, rows: heads}
      blk.N.ssm_conv1d: {name: model.layers.N.linear_attn.conv1d, rows: after_keys, shape: [-1, 1, $ssm.conv_kernel]}
      blk.N.ssm_a: {name: model.layers.N.linear_attn.A_log, rows: heads, negated_exp: true}
      blk.N.ssm_dt.bias: {name: model.layers.N.linear_attn.dt_bias, rows: heads}
      blk.N.ssm_out: {name: model.layers.N.linear_attn.out_proj, columns: values}

  # transformers adds 1 to the weight of a norm as it runs.
  gemma_layout:
    like: [decoder]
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
