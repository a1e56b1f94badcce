"""From trials to an answer: curve models, the fitting routine, intervals and warnings. No I/O."""
