"""The stage `fetch_model`, which downloads a model so that every later stage can run offline."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedConfig

from worldprobe.config import Origin
from worldprobe.errors import InputError
from worldprobe.formats.models import RECORD, Files, ModelRecord, model_files, read_record
from worldprobe.io.digests import digest, file_digest
from worldprobe.io.files import write_json
from worldprobe.lm.hub import download, ensure, locate


def _resolve(
    source: str, revision: str | None, earlier: Files | None, weights: bool = True
) -> Files:
    if earlier and earlier.commit and not Path(source).is_dir():
        ensure(earlier, weights)  # a branch that has moved on must not retrain anything
        return earlier
    folder = download(source, revision, weights)
    if weights and not any(folder.glob("*.safetensors")):
        raise InputError(
            f"{source!r} has no safetensors weights, and pickled ones are never loaded; "
            "convert it with `save_pretrained`"
        )
    if not Path(source).is_dir():
        return Files(source=source, commit=folder.name, digest=folder.name)
    used = (p for p in model_files(folder) if weights or p.suffix != ".safetensors")
    return Files(source=source, commit=None, digest=digest({p.name: file_digest(p) for p in used}))


def context_length(config: PreTrainedConfig) -> int | None:
    """Past its original length, LongRoPE rescales a whole batch, so that is where we stop."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return getattr(config, "max_position_embeddings", None)


def skeleton(folder: Path, trust_remote_code: bool) -> Any:
    """The model without its weights, from its config.json."""
    config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config, trust_remote_code=trust_remote_code)


def fetch_model(out: Path, origin: Origin) -> str:
    earlier = dict(read_record(out)) if (out / RECORD).exists() else {}
    weights = tokenizer = _resolve(origin.source, origin.revision, earlier.get("weights"))
    adapter = None
    if origin.tokenizer:
        tokenizer = _resolve(origin.tokenizer, None, earlier.get("tokenizer"), weights=False)
    if origin.adapter:
        adapter = _resolve(origin.adapter, None, earlier.get("adapter"))
        if not (locate(adapter) / "adapter_config.json").exists():
            raise InputError(f"adapter: {origin.adapter!r} has no adapter_config.json")
    if not (locate(weights) / "config.json").exists():
        raise InputError(
            f"source: {origin.source!r} has no config.json. If it is a PEFT adapter, give it as "
            "`adapter`, and its base model as `source`"
        )
    trust = origin.trust_remote_code
    try:
        model = skeleton(locate(weights), trust)
        words = AutoTokenizer.from_pretrained(locate(tokenizer, False), trust_remote_code=trust)
    except (ValueError, OSError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{origin.source!r} needs its own Python code; read that, and set "
                "`trust_remote_code: true` to let it run"
            ) from None
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{origin.source!r} does not load as a causal language model: {cause}"
        ) from None
    if not words.is_fast or len(words) <= len(words.all_special_ids):
        raise InputError(f"{tokenizer.source!r} has no usable tokenizer.json; set `tokenizer`")
    text = model.config.get_text_config()
    record = ModelRecord(
        weights=weights,
        tokenizer=tokenizer,
        adapter=adapter,
        trust_remote_code=trust,
        blocks=text.num_hidden_layers,
        hidden_size=text.hidden_size,
        context=context_length(text),
        parameters=model.num_parameters(),
    )
    write_json(out / RECORD, record.model_dump())
    return digest([files and files.digest for files in (weights, tokenizer, adapter)])
