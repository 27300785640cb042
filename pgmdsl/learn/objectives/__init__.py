"""What a fit maximises, as a function of the cells of a ground network."""
