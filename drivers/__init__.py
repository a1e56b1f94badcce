"""Drivers for real instruments."""

from limen.drivers.factory import GUARDIAN, make_driver

__all__ = ["GUARDIAN", "make_driver"]
