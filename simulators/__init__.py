"""Instruments with a known true curve, for rehearsals, forecasts and tests."""
