"""One file for each rule. The file `robbins_monro.py` is the rule "robbins-monro", and sets RULE."""
