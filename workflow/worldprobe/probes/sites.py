"""The stage `probe_sites`: each predicate's probe at every site and layer of a dump."""

from pathlib import Path

from worldprobe.config import Probe


def probe_sites(out: Path, labels: Path, activations: list[Path], settings: Probe) -> None:
    raise NotImplementedError
