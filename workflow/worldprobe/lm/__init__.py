"""Loading language models, prompts, fine-tuning, decoding and activations."""
