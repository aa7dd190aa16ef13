"""The public Python API, for notebooks. All that `__all__` names is kept in every release.

Each name is imported when it is first used, so that reading a table does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from worldprobe.api.run import Run
    from worldprobe.api.study import Study
    from worldprobe.errors import InputError
    from worldprobe.probes.trained import Probe
    from worldprobe.report.plots import (
        plot_abstractions,
        plot_depth,
        plot_layers,
        plot_loss,
        plot_planning,
        plot_predicates,
        plot_reasoning,
        plot_series,
    )
    from worldprobe.verdicts.arrays import probe

__all__ = [
    "InputError",
    "Probe",
    "Run",
    "Study",
    "plot_abstractions",
    "plot_depth",
    "plot_layers",
    "plot_loss",
    "plot_planning",
    "plot_predicates",
    "plot_reasoning",
    "plot_series",
    "probe",
]
_MODULES = {
    "InputError": "errors",
    "Probe": "probes.trained",
    "Run": "api.run",
    "Study": "api.study",
    "probe": "verdicts.arrays",
    **{name: "report.plots" for name in __all__ if name.startswith("plot_")},
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"worldprobe.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
