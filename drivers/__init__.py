"""Drivers carry a stimulus to an instrument and its response back."""
