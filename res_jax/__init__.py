"""RES: randomized edge-drop smoothing, its certificates, and the contrastive encoders that it wraps."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
