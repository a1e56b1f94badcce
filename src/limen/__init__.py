"""Finds thresholds: the stimulus x at which the mean response is p."""

import importlib
from typing import TYPE_CHECKING

from limen.controller.errors import LimenError

if TYPE_CHECKING:
    from limen.controller.client.asynchronous import AsyncClient
    from limen.controller.client.blocking import Client
    from limen.controller.reanalysis import fit
    from limen.controller.results import Estimate
    from limen.controller.search import Search
    from limen.simulators.planning import plan

__all__ = ["AsyncClient", "Client", "Estimate", "LimenError", "Search", "fit", "plan"]

# Loaded on first use, so that a client starts without NumPy and SciPy.
_HOMES = {
    "AsyncClient": "limen.controller.client.asynchronous",
    "Client": "limen.controller.client.blocking",
    "Estimate": "limen.controller.results",
    "Search": "limen.controller.search",
    "fit": "limen.controller.reanalysis",
    "plan": "limen.simulators.planning",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'limen' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)
