"""Instruments with a known true curve, for rehearsals, forecasts and tests."""

from limen.simulators.device import make_device
from limen.simulators.serving import PLAIN, Served, serve

__all__ = ["PLAIN", "Served", "make_device", "serve"]
