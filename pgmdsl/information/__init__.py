"""Entropy, relative entropy and their kin; and models as exponential families."""
