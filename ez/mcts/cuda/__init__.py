"""Trees on a CUDA device, and the transfers between a model there and trees on the host."""
