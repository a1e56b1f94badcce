"""Old data: tables and journals, refitted or carried into a new run."""

from limen.controller.reanalysis.public import fit, initial_rows
from limen.controller.reanalysis.results import Analysis

__all__ = ["Analysis", "fit", "initial_rows"]
