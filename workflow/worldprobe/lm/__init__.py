"""Loading language models, prompts, fine-tuning, decoding and activations."""

import logging

# On a processor with bf16, importing bitsandbytes looks on the Hub for an optional 4-bit kernel.
# Jobs run offline, so each would report a failure, also where nothing is quantised.
for _name in ("bitsandbytes.backends.cpu.ops", "kernels._internals.hf_hub"):
    logging.getLogger(_name).setLevel(logging.ERROR)
