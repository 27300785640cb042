"""Exact inference on the template, by counting the objects that cannot be told apart."""
