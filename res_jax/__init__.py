"""RES: randomized edge-drop smoothing, its certificates, and the contrastive encoders that it wraps."""

from res_jax.certificates import Certificates, certify
from res_jax.encoder import Encoder
from res_jax.encoders.grace import Grace
from res_jax.smoothing import RES, Smoothed

__all__ = ["RES", "Certificates", "Encoder", "Grace", "Smoothed", "certify"]
