"""The search for the best values, and for the prior and the objective under which to find them."""
