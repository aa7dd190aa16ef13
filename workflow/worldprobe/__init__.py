"""Probe what a language model keeps about the world while it acts.

The public Python surface is `SNAKEFILE`, `worldprobe.api` and `worldprobe.worlds.__all__`.
Every other module may change without notice.
"""

from pathlib import Path

__version__ = "0.4.0"

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").exists() else _PACKAGE.parent.parent
SNAKEFILE = str(_ROOT / "Snakefile")
"""For a Snakefile of your own to include. It is inside the wheel, or at the top of a checkout."""
