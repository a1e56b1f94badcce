"""Old data: tables and journals, refitted or carried into a new run."""

from limen.controller.reanalysis.public import fit
from limen.controller.reanalysis.results import Analysis
from limen.controller.reanalysis.table import initial_rows

__all__ = ["Analysis", "fit", "initial_rows"]
