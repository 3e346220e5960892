"""A loss and a prior on the weights, minimised by one solver."""
