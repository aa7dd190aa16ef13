# The shape of Meta's Llama-3-8B, for `./run bench --shape`.
model_type: llama
vocab_size: 128256
hidden_size: 4096
intermediate_size: 14336
num_hidden_layers: 32
num_attention_heads: 32
num_key_value_heads: 8
max_position_embeddings: 8192
