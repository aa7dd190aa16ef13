"""`clean`: what takes the store's space, and removing what the user names."""

import re
import shutil
import sys
from pathlib import Path

from tabulate import tabulate

from worldprobe.cli.folder import study_config
from worldprobe.errors import InputError, unknown
from worldprobe.io import locks
from worldprobe.pipeline import store
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.stages import STAGES


def _job_folders(root: Path) -> dict[str, Path]:
    """Only what a job made: never a link, nor anything that someone else put there."""
    return {
        f"{rule}/{folder.name}": folder
        for rule in STAGES
        for folder in sorted(root.glob(f"{rule}/*"))
        if re.fullmatch(store.KEY_PATTERN, folder.name)
        and folder.is_dir()
        and folder.resolve() == root.resolve() / rule / folder.name
    }


def _megabytes(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir()) / 1e6


def _show(folders: dict[str, Path], used: set[Path]) -> None:
    rows = [
        (
            name,
            _megabytes(folder),
            "yes" if folder in used else "no",
            "" if store.finished(folder) else "unfinished",
        )
        for name, folder in folders.items()
    ]
    rows.sort(key=lambda row: -row[1])
    print(
        tabulate(
            [*rows, ("total", sum(row[1] for row in rows), "", "")],
            ("folder", "MB", "used by this config", ""),
            floatfmt=",.1f",
        )
    )


def clean(
    names: list[str], unused: bool, yes: bool, preset: str | None, configfile: list[Path]
) -> None:
    config = study_config(preset, configfile)
    folders = _job_folders(Path(config.store))
    used = set(Graph(config).by_folder)
    names = [name.rstrip("/") for name in names]
    for name in {*names} - {*STAGES, *folders}:
        raise unknown("rule or folder of the store", name, [*STAGES, *folders])
    chosen = {
        name: folder
        for name, folder in folders.items()
        if (not names or {name, folder.parent.name} & {*names}) and not (unused and folder in used)
    }
    _show(chosen, used)
    if not names and not unused:
        print(
            "\nNothing was removed. Name rules or folders, as in `worldprobe clean dump_activations`."
        )
    elif chosen and (yes or _confirmed()):
        for name, folder in chosen.items():
            print(_remove(name, folder))


def _remove(name: str, folder: Path) -> str:
    try:
        with locks.lease(folder, wait=False):
            for claim in locks.claims(folder.parent.parent):
                if claim.alive and name in claim.folders:
                    return f"kept {name}: a live run needs it (process {claim.pid} on {claim.host})"
            store.empty(folder)
        shutil.rmtree(folder)
    except locks.Busy as holder:
        return f"kept {name}: a job is running in it ({holder})"
    except OSError as error:
        raise InputError(f"cannot remove {folder}: {error.strerror}") from None
    return f"removed {name}"


def _confirmed() -> bool:
    if not sys.stdin.isatty():
        raise InputError("nothing was removed; add --yes to remove these folders")
    return input("\nOther studies may share these. Remove them? [y/N] ").strip().lower() in (
        "y",
        "yes",
    )
