from .attacks import check_attack as check_attack
from .methods import check_method as check_method
from .metrics import check_metric as check_metric
