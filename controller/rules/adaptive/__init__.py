"""Rules that estimate the slope as they go: (1.6), (1.10) and (1.12). They are not score function rules."""
