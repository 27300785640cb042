"""Reasoning about structure: independence, I-maps and equivalence."""
