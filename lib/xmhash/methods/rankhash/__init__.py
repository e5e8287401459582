"""RankHash, this project's own method. It is in neither paper."""

from xmhash.methods.rankhash.model import RankHash

__all__ = ["RankHash"]
