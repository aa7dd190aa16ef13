"""Finding a real conda, which Snakemake needs, or installing one."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

CONDA = "conda=26.7.3"


def _own_prefix() -> Path:
    in_venv = sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK)
    return Path(sys.prefix, "conda") if in_venv else Path(".conda").resolve()


def find_conda() -> str | None:
    own = _own_prefix() / "condabin"
    return shutil.which("conda") or (
        shutil.which("conda", path=own) if (own / ".ready").exists() else None
    )


def ensure_conda() -> None:
    """Puts a conda on this process's PATH, and into an active virtual environment's."""
    conda = find_conda() or _install(_own_prefix())
    if not shutil.which("conda"):
        os.environ["PATH"] = f"{Path(conda).parent}{os.pathsep}{os.environ['PATH']}"


def _install(prefix: Path) -> str:
    import rattler

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(
            ["conda-forge"], [CONDA, "python=3.12"], virtual_packages=machine
        )
        await rattler.install(records, prefix, show_progress=False)

    print(f"There is no conda on PATH; installing one into {prefix}", file=sys.stderr)
    asyncio.run(install())
    # rattler writes no bytecode, and Snakemake starts conda for every job.
    compile_all: list[str | Path] = [
        prefix / "bin/python",
        "-m",
        "compileall",
        "-qq",
        "-j0",
        prefix / "lib/python3.12",
    ]
    subprocess.run(compile_all, capture_output=True, check=False)
    (prefix / ".condarc").write_text("channels: [conda-forge]\nchannel_priority: strict\n")
    conda = prefix / "condabin" / "conda"
    link = Path(sys.prefix, "bin", "conda")
    if prefix.parent == Path(sys.prefix) and not link.is_symlink():
        link.symlink_to(conda)
    (conda.parent / ".ready").touch()
    return str(conda)
