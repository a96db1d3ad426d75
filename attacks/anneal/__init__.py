"""`anneal`, a search over sets of flips that needs only the victim's scores. See docs/anneal.md."""

from attacks.anneal.attack import Anneal as Anneal
