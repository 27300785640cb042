"""Many independent cases or worlds of one model: reading them, answering them in batches, and spreading them."""
