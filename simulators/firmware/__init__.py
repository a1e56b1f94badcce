"""The programs inside simulated instruments: one that follows any spec, and models of real ones."""
