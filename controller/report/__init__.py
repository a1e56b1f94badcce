"""A run as a page: the report, and the views that the dashboard shares with it."""

from limen.controller.report.document import write_report

__all__ = ["write_report"]
