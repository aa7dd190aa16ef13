"""`export`: a finished study as one folder that needs neither the store nor this machine."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from worldprobe.errors import InputError
from worldprobe.formats.arms import ARMS, Arm
from worldprobe.formats.manifest import MANIFEST, read_manifest, write_manifest
from worldprobe.formats.models import model_files, read_record
from worldprobe.formats.study import STUDY, read_study
from worldprobe.io.digests import digest
from worldprobe.io.files import write_json
from worldprobe.pipeline import store
from worldprobe.pipeline.stages import STAGES
from worldprobe.worlds.catalogue import WorldRef, is_file

_TEXT = (".json", ".html", ".md")


def _paths(value: object) -> Iterator[Path]:
    """All the stored folders that a record names."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel | dict | list):
        for item in value if isinstance(value, list) else dict(value).values():
            yield from _paths(item)


def _users_files(root: Path, arms: list[Arm]) -> dict[str, list[Path]]:
    """The files of each world and local model, under the path that the study knows it by."""
    found: dict[str, list[Path]] = {}
    for arm in arms:
        for name in (arm.world.name, arm.world.templates, *arm.world.files):
            if name and (root / name).is_file():
                found[name] = [Path(name)]
        folders = {root / run.subject.record for run in arm.runs}
        for record in map(read_record, filter(store.finished, folders)):
            for model in (record.weights, record.tokenizer, record.adapter):
                if model and not model.commit:
                    names = (file.name for file in model_files(root / model.source))
                    found[model.source] = [Path(model.source, name) for name in names]
    return found


class _Places:
    """Where users' files go. Those within the study folder keep their place in it.

    Outside it, what lies under a world's folder, or under a folder of problems, stays together.
    """

    def __init__(self, root: Path, worlds: Iterable[WorldRef]) -> None:
        self.root = root
        given = (name for w in worlds for name in (*w.problems, *filter(is_file, [w.name])))
        wholes = (Path(os.path.normpath(root / name)) for name in given)
        self.folders = sorted({next(filter(Path.is_dir, (w, *w.parents))) for w in wholes})

    def of(self, path: Path | str) -> Path:
        whole = Path(os.path.normpath(self.root / path))
        if whole.is_relative_to(self.root):
            return whole.relative_to(self.root)
        folder = next(filter(whole.is_relative_to, self.folders), whole.parent)
        return Path("outside", digest(str(folder)), whole.relative_to(folder))


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _rename(file: Path, names: list[tuple[str, str]]) -> None:
    text = before = file.read_text()
    for old, new in names:
        for ascii_only in (True, False):
            spelt = [json.dumps(name, ensure_ascii=ascii_only)[1:-1] for name in (old, new)]
            text = text.replace(spelt[0], spelt[1])
    if text != before:
        file.write_text(text)


def _write(output: Path, folder: Path) -> None:
    study = read_study(output)
    root, arms = (output / study["root"]).resolve(), ARMS.validate_python(study["arms"])
    stored = {path: Path("store", *path.parts[-2:]) for path in _paths(arms)}
    [old_store] = {path.parent.parent for path in stored}
    # A relative store's bare name may be any word, so it is renamed only before a stage's folder.
    names = {f"{old_store / rule}/": f"store/{rule}/" for rule in STAGES}
    names |= dict.fromkeys(map(str, (root / old_store, (root / old_store).resolve())), "store")
    places = _Places(root, (arm.world for arm in arms))
    names |= {name: str(places.of(name)) for arm in arms for name in arm.world.problems}
    for path, place in stored.items():
        if manifest := store.finished(root / path):
            for file in map(Path, (*manifest.files, MANIFEST)):
                _copy(root / path / file, folder / place / file)
        else:
            print(f"warning: {path} was removed from the store, and is left out")
    for known, files in _users_files(root, arms).items():
        for file in files:
            _copy(root / file, folder / places.of(file))
            names[os.path.normpath(root / file)] = str(places.of(file))
        place = places.of(files[0])
        names[known] = str(place if (root / known).is_file() else place.parent)
    figures = (path.relative_to(output) for path in output.glob("figures/*") if path.is_file())
    for name in (*map(Path, study["files"]), *figures, Path("report.html")):
        if (output / name).is_symlink():
            within = (output / name).resolve().relative_to((root / old_store).resolve())
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(Path(*[".."] * len(name.parent.parts), "store", within))
        elif (output / name).exists():
            _copy(output / name, folder / name)
    write_json(folder / STUDY, study | {"root": "."})
    names |= {str(output): ".", str(root): ".", f"{Path.home()}/": "~/"}
    ordered = sorted(names.items(), key=lambda pair: -len(pair[0]))
    for file in folder.rglob("*"):
        if file.suffix in _TEXT and "token" not in file.name and "vocab" not in file.name:
            _rename(file, [(old, new) for old, new in ordered if old != new and old != "//"])
    for place in map(folder.joinpath, stored.values()):
        if manifest := read_manifest(place):
            sizes = {name: (place / name).stat().st_size for name in manifest.files}
            content = store.content_digest(place, sizes)
            write_manifest(place, manifest.model_copy(update={"files": sizes, "content": content}))


def export(output: Path, destination: Path) -> None:
    read_study(output)
    if os.path.lexists(destination) and (not destination.is_dir() or any(destination.iterdir())):
        raise InputError(f"{destination} exists already; nothing was written")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=destination.parent) as scratch:
            _write(output.resolve(), Path(scratch, "study"))
            Path(scratch, "study").replace(destination)
    except OSError as error:
        raise InputError(f"cannot export to {destination}: {error}") from None
    print(f"Wrote {destination}. Open it with `worldprobe.api.Study({str(destination)!r})`.")
