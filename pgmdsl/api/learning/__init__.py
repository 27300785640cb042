"""What `model.fit` and `pgm fit` call."""
