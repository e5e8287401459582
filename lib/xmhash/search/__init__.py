"""Item search with a fitted model: ranked results, notes on a query, and index files."""

from xmhash.search.notes import describe_ignored_words, describe_ties
from xmhash.search.ranking import Matches, encode_all_items, find_matches

__all__ = ["Matches", "describe_ignored_words", "describe_ties", "encode_all_items", "find_matches"]
