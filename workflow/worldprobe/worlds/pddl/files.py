"""A PDDL world from its files: the domain, the templates and the problems."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from glob import glob
from pathlib import Path
from typing import NamedTuple

from worldprobe.config.files import read_yaml
from worldprobe.errors import InputError
from worldprobe.io.digests import file_digest
from worldprobe.io.files import read_text
from worldprobe.io.records import AS_RECORDS, is_table, read_records
from worldprobe.worlds.pddl.domain import read_domain
from worldprobe.worlds.pddl.state import read_problem
from worldprobe.worlds.pddl.syntax import is_domain
from worldprobe.worlds.pddl.templates import Templates
from worldprobe.worlds.pddl.wording import names
from worldprobe.worlds.pddl.world import PddlWorld

PACKAGED = Path(__file__).parent
BUILT_IN = ("blocksworld",)


def _problem_files(places: Sequence[str]) -> tuple[Path, ...]:
    """The files, the PDDL files in the folders, and what the patterns match, but no domain."""
    found: list[Path] = []
    for place in places:
        path = Path(place)
        if path.is_file():
            found.append(path)
            continue
        matches = path.iterdir() if path.is_dir() else map(Path, glob(place, recursive=True))  # noqa: PTH207
        files = (f for f in matches if f.suffix.lower() == ".pddl" and f.name[0] != ".")
        if not (problems := sorted(file for file in files if not is_domain(read_text(file)))):
            raise InputError(f"problems: {place} holds or matches no PDDL problem")
        found += problems
    return tuple(dict.fromkeys(found))


@contextmanager
def _blaming(file: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        joint = ", " if str(error).startswith("line ") else ": "
        raise InputError(f"{file}{joint}{error}") from None


def _texts(file: Path) -> Iterator[tuple[str, str]]:
    """Each problem's place and text, from a PDDL file or from records with the key `pddl`."""
    for place, value in read_records(file):
        if not (isinstance(value, dict) and isinstance(value.get("pddl"), str)):
            remedy = f"; {AS_RECORDS}" if is_table(value) else ""
            raise InputError(f'{place}: must be {{"pddl": "(define ..."}}{remedy}')
        yield file.name if file.is_relative_to(PACKAGED) else place, value["pddl"]


class Files(NamedTuple):
    domain: Path
    templates: Path | None
    problems: tuple[Path, ...]

    def digests(self) -> tuple[tuple[Path, str], ...]:
        files = (self.domain, self.templates, *self.problems)
        return tuple((file, file_digest(file)) for file in files if file)

    def load(self) -> PddlWorld:
        """The files are parsed again only after an edit."""
        try:
            return _load(self, self.digests())
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None


def find(world: str, templates: str | None, problems: Sequence[str]) -> Files:
    """A built-in name brings its own templates and problems, unless others are given."""
    if world in BUILT_IN:
        templates = templates or str(PACKAGED / world / "templates.yaml")
        problems = problems or [str(PACKAGED / world / "problems")]
    domain = PACKAGED / world / "domain.pddl" if world in BUILT_IN else Path(world)
    return Files(domain, Path(templates) if templates else None, _problem_files(problems))


@lru_cache(maxsize=16)
def _load(files: Files, _digests: object) -> PddlWorld:
    text = read_text(files.domain)
    with _blaming(files.domain):
        domain = read_domain(text)
    data = read_yaml(files.templates) if files.templates else None
    with _blaming(files.templates):
        templates = Templates(domain, data)
    given = {}
    for file in files.problems:
        for place, text in _texts(file):
            with _blaming(place):
                given[place] = read_problem(text, domain)
                names(templates, given[place].setting)
    world = PddlWorld(domain, templates, given)
    for warning in world.warnings:
        logging.getLogger(__name__).warning("Warning: %s: %s.", files.domain, warning)
    return world
