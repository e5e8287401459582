"""Supervised consensus anchor graph hashing."""

from xmhash.methods.scagh.model import SCAGH

__all__ = ["SCAGH"]
