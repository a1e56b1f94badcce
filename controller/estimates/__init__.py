"""From trials to an answer, by the model that docs/model.md states. No I/O."""
