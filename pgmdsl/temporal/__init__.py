"""Inference in dynamic models with finite hidden state, a slice at a time."""
