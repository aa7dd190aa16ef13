"""The device and the precision that torch computes in."""

import torch


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def compute_dtype(precision: str = "auto") -> torch.dtype:
    """Without hardware for it, bf16 is many times slower than fp32."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    half = precision == "bf16" or (precision == "auto" and native)
    return torch.bfloat16 if half else torch.float32
