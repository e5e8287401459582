"""Variable-length hashing."""

from xmhash.methods.vhc.model import VHC

__all__ = ["VHC"]
