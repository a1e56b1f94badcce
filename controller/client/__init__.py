"""Clients of the control protocol. They load neither NumPy nor SciPy."""
