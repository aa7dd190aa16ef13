"""Finding a model's files, in a folder, in the Hub's cache or on the Hub."""

from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RevisionNotFoundError

from worldprobe.errors import InputError
from worldprobe.formats.models import Files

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
