from .certificates import Certificates as Certificates
from .certificates import certify as certify
from .encoder import Encoder as Encoder
from .encoders.grace import Grace as Grace
from .smoothing import RES as RES
from .smoothing import Smoothed as Smoothed
