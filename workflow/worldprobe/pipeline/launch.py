"""`python launch.py MODULE ...` runs a module of this package in an environment that lacks it.

The package's parent stays off the path: in an installation it holds all the other packages too.
"""

import runpy
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

if __name__ == "__main__":
    found = PathFinder.find_spec("worldprobe", [str(Path(__file__).resolve().parents[2])])
    assert found
    assert found.loader
    sys.modules["worldprobe"] = module_from_spec(found)
    found.loader.exec_module(sys.modules["worldprobe"])
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
