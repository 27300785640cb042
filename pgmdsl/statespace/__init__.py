"""State-space methods: filters and smoothers that carry a belief from one slice to the next."""
