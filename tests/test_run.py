"""The script `run` chooses its Python."""

import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT


def python(file, abi):
    """This interpreter, as if it were another build. Asked to make an environment, it says its name."""
    claim = (
        f"import sys, sysconfig; sysconfig.get_config_vars()['SOABI'] = '{abi}'; exec(sys.argv[1])"
    )
    file.write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && exec {sys.executable} -S -c "{claim}" "$2"\n'
        f"echo chose {file.name}; exit 1\n"
    )
    file.chmod(0o755)


@pytest.mark.parametrize("abi", ["cpython-310-x86_64", "cpython-315-x86_64", "cpython-314t-x86_64"])
def test_a_python_without_wheels_is_passed_over(tmp_path, abi):
    for name in ("run", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for tool in ("bash", "dirname", "cksum", "cat"):
        (tmp_path / tool).symlink_to(shutil.which(tool))

    def run():
        return subprocess.run(tmp_path / "run", env={"PATH": tmp_path}, capture_output=True)

    python(tmp_path / "python3", abi)
    assert b"needs Python 3.11, 3.12, 3.13 or 3.14" in run().stderr
    python(tmp_path / "python3.13", "cpython-313-x86_64")
    assert run().stdout == b"chose python3.13\n"
