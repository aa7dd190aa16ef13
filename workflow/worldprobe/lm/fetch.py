"""The stage `fetch_model`, which downloads a model so that every later stage can run offline."""

from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RevisionNotFoundError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedConfig

from worldprobe.config import Origin
from worldprobe.data.files import digest, file_digest, write_json
from worldprobe.data.models import RECORD, Files, ModelRecord, model_files, read_record
from worldprobe.errors import InputError

_TEXT = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.py"]
_WEIGHTS = [*_TEXT, "*.safetensors"]
_OTHER_COPIES = ["*/*", "consolidated*"]


def download(
    source: str, revision: str | None, weights: bool = True, offline: bool = False
) -> Path:
    """The folder with a model's files. No pickle is ever downloaded."""
    if Path(source).is_dir():
        return Path(source)
    try:
        return Path(
            snapshot_download(
                source,
                revision=revision,
                allow_patterns=_WEIGHTS if weights else _TEXT,
                ignore_patterns=_OTHER_COPIES,
                local_files_only=offline,
            )
        )
    except Exception as error:  # the Hub's client raises its own errors, and its HTTP library's
        raise InputError(f"cannot get {source!r}: {refusal(source, revision, error)}") from None


def refusal(source: str, revision: str | None, error: Exception) -> str:
    """The remedy for an error of the Hub. Its own text is left out, as it may quote a token."""
    if isinstance(error, HFValidationError):
        return "it is neither a folder nor a Hub id of the form owner/name"
    if isinstance(error, GatedRepoError):
        return f"it is gated; accept its licence at huggingface.co/{source}, then `hf auth login`"
    if isinstance(error, RevisionNotFoundError):
        return f"it has no revision {revision!r}; correct `revision`"
    if isinstance(error, OSError) and error.errno and error.strerror:
        return error.strerror
    return (
        f"there is no such folder, and the Hub does not serve it ({type(error).__name__}). Check "
        "the spelling, the network and `hf auth login`, or run your other models with `only`"
    )


def locate(files: Files, weights: bool = True) -> Path:
    return download(files.source, files.commit, weights, offline=True)


def ensure(files: Files, weights: bool = True) -> None:
    """Download the recorded commit again, if it has left the Hub's cache."""
    try:
        folder = locate(files, weights)
        if not weights or any(folder.glob("*.safetensors")):
            return
    except InputError:
        pass
    download(files.source, files.commit, weights)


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
        config = AutoConfig.from_pretrained(locate(weights), trust_remote_code=trust)
        with torch.device("meta"):
            skeleton = AutoModelForCausalLM.from_config(config, trust_remote_code=trust)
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
    text = config.get_text_config()
    record = ModelRecord(
        weights=weights,
        tokenizer=tokenizer,
        adapter=adapter,
        trust_remote_code=trust,
        blocks=text.num_hidden_layers,
        hidden_size=text.hidden_size,
        context=context_length(text),
        parameters=skeleton.num_parameters(),
    )
    write_json(out / RECORD, record.model_dump())
    return digest([files and files.digest for files in (weights, tokenizer, adapter)])
