from .attacks import check_attack as check_attack
