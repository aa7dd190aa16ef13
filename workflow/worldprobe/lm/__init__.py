"""Loading language models, prompts, fine-tuning, decoding and activations."""

from worldprobe.devices import use_installed_kernels

use_installed_kernels()
