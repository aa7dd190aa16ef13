"""Loading a model onto its device, in its precision, with its adapter."""

import logging
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel, get_peft_model_state_dict
from safetensors import safe_open
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig, GenerationConfig

from worldprobe.config import Loading
from worldprobe.devices import compute_dtype, device
from worldprobe.errors import InputError
from worldprobe.formats.models import read_record
from worldprobe.formats.subject import Subject, weights_folder
from worldprobe.lm.hub import locate

LanguageModel = Any
"""A causal LM of transformers. Its classes share no type that says what they can do."""


def _quantization(loading: Loading) -> dict[str, Any]:
    settings: dict[str, dict[str, Any]] = {
        "8bit": {"load_in_8bit": True},
        "4bit": {
            "load_in_4bit": True,
            "bnb_4bit_quant_type": "nf4",
            "bnb_4bit_compute_dtype": compute_dtype(loading.precision),
        },
    }
    if loading.quantization == "none":
        return {}
    # It warns of a cast to fp16 at every matrix product.
    logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)
    return {"quantization_config": BitsAndBytesConfig(**settings[loading.quantization])}


def load_model(subject: Subject, dtype: torch.dtype | None = None) -> LanguageModel:
    """The model in evaluation mode, spread over the visible GPUs if there are several."""
    record = read_record(subject.record)
    options = {
        "dtype": dtype or compute_dtype(subject.loading.precision),
        "trust_remote_code": record.trust_remote_code,
    }
    weights = locate(record.weights)
    if subject.random_seed is not None:
        torch.manual_seed(subject.random_seed)
        config = AutoConfig.from_pretrained(weights, trust_remote_code=record.trust_remote_code)
        model = AutoModelForCausalLM.from_config(config, **options)
        if (weights / "generation_config.json").exists():
            model.generation_config = GenerationConfig.from_pretrained(weights)
        return model.to(device()).eval()
    adapter = record.adapter and locate(record.adapter)
    if subject.tuned:
        tuned = weights_folder(subject.tuned, subject.step)
        if (tuned / "adapter_config.json").exists():
            adapter = tuned
        else:
            weights = tuned
    model, found = AutoModelForCausalLM.from_pretrained(
        weights,
        use_safetensors=True,
        device_map="auto" if torch.cuda.device_count() > 1 else device().type,
        output_loading_info=True,
        **options,
        **_quantization(subject.loading),
    )
    if found["missing_keys"]:
        raise InputError(
            f"{record.weights.source!r} lacks weights, such as {min(found['missing_keys'])}"
        )
    if adapter:
        model = apply_adapter(model, adapter, merge=subject.loading.quantization == "none")
    return model.eval()


def apply_adapter(model: LanguageModel, folder: Path, merge: bool) -> LanguageModel:
    """Merging is faster, but into quantised weights it would round the adapter away."""
    if PeftConfig.from_pretrained(str(folder)).is_prompt_learning:
        raise InputError(f"the adapter {folder} adds virtual tokens, which is not supported")
    try:
        adapted = PeftModel.from_pretrained(model, folder)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"the adapter {folder} does not fit the model: {error!s:.300}") from None
    with safe_open(folder / "adapter_model.safetensors", "pt") as file:
        saved = set(file.keys())
    needed = set(get_peft_model_state_dict(adapted, save_embedding_layers=False))
    possible = set(get_peft_model_state_dict(adapted, save_embedding_layers=True))
    if mismatched := (needed - saved) | (saved - possible):  # peft itself only warns
        raise InputError(f"the adapter {folder} does not fit the model at {min(mismatched)}")
    return adapted.merge_and_unload() if merge else adapted.get_base_model()
