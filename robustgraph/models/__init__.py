"""The interface of a model, the training loop, layers and the standard architectures."""
