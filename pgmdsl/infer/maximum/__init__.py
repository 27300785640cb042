"""`map` on networks that are too wide for a junction tree."""
