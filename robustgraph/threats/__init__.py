"""What an attacker may do and knows, and the interface and bookkeeping that every attack shares."""
