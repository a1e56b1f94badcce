"""A live run: it decides, appends, syncs, and only then acts or replies."""

from limen.controller.runner.recorder import Recorder
from limen.controller.runner.resources import Resources
from limen.controller.runner.run import Run

__all__ = ["Recorder", "Resources", "Run"]
