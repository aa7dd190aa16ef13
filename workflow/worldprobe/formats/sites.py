"""The folder that `probe_sites` writes: for each site, predictions as `train_probes` has them."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from worldprobe.config import Site
from worldprobe.formats.probes import Design

INDEX = "sites.json"


class SiteProbe(NamedTuple):
    """A probe whose vector for the state is that of a site."""

    site: Site
    design: Design

    def predictions(self, folder: Path) -> Path:
        return self.design.predictions(folder / self.site)


_PROBES = TypeAdapter(list[SiteProbe])


def read_site_probes(folder: Path) -> list[SiteProbe]:
    return _PROBES.validate_json((folder / INDEX).read_bytes())


def write_site_probes(folder: Path, probes: Iterable[SiteProbe]) -> None:
    (folder / INDEX).write_bytes(_PROBES.dump_json(list(probes)))
