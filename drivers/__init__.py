"""Drivers for real instruments."""

from limen.drivers.factory import make_device

__all__ = ["make_device"]
