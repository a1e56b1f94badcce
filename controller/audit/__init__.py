"""Replay: checks everything in a journal that a reader is shown. It never writes."""

from limen.controller.audit.replaying import Auditor, Verdict, failure, replay

__all__ = ["Auditor", "Verdict", "failure", "replay"]
