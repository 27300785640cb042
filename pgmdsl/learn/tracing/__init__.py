"""The cells of a ground network as a differentiable function of the params."""
