"""What `net.analyze()`, `pgm analyze` and `:analyze` can be asked."""
