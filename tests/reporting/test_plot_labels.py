"""Methods' labels and line styles in figures."""

import io

import pandas as pd

from xmhash.methods import METHODS
from xmhash.reporting import plots


def test_labels_are_not_read_as_mathematics_or_hidden():
    columns = {"database": "learned", "direction": "image→text", "bits": 16, "seed": 0, "map": 0.5}
    columns["database_rows"] = "training rows"
    figure = plots.plot_map_by_length(pd.DataFrame({"label": ["$\\oops$", "_private"], **columns}))
    figure.savefig(io.BytesIO(), format="png")
    assert [text.get_text().strip() for text in figure.legends[0].get_texts()] == ["\\$\\oops\\$", "_private"]


def test_each_builtin_method_has_its_own_color_and_marker():
    styles = [spec.style[:2] for spec in METHODS.values() if spec.is_builtin]
    assert len(set(styles)) == len(styles)
