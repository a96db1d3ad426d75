"""Trained models that run outside JAX, as victims: a PyTorch module, or any function."""
