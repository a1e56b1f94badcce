"""Who may reach an instrument, and what is remembered of it. The guardian loads this, so it loads no NumPy."""
