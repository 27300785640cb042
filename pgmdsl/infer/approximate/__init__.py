"""Approximate inference: belief propagation, Gibbs sampling and importance sampling."""
