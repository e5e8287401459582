"""The measures of item search, on cases with known answers."""

import numpy as np

import xmhash as xm
from xmhash.study import item_search


def test_both_emoji_sets_have_the_same_word_queries():
    plain, clip = (item_search.build_word_queries(xm.load(name)) for name in ("emoji", "emoji-clip"))
    assert plain.has_word.shape == (1914, 437) and (plain.has_word != clip.has_word).nnz == 0
    assert (plain.features.shape, clip.features.shape) == ((437, 1919), (437, 512))


def test_words_find_emoji_from_their_images_alone():
    scores = item_search.measure_itq(xm.load("emoji-clip"), [128], [0])
    scores = scores.set_index(["direction", "database", "ranking"]).score
    assert scores["word→image", "encoded", "rescored"] > 0.45


def test_cosine_recall_averages_ties():
    X = np.tile(np.eye(15), (40, 1))  # each of the 300 queries ties with 20 items
    data = xm.Dataset.from_arrays({"a": X, "b": X}, None, is_query=np.arange(600) < 300)
    assert item_search.compute_cosine_recall(data) == {"a→b": 0.5, "b→a": 0.5}
