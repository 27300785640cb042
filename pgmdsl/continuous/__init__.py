"""Inference with hidden numbers: Gaussian networks and their mixtures exactly, and all else approximately."""
