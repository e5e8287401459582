"""A notebook's inputs and outputs: its parameters, its data sets, and the files that it writes."""

import io
import platform
import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure

from xmhash._core import config
from xmhash._core.escaping import escape_markdown, format_csv
from xmhash._core.validation import check_count
from xmhash.data import DATASETS, Dataset, load
from xmhash.reporting import plots
from xmhash.reporting.output import check_replaceable, commit_outputs, select_directory_name
from xmhash.reporting.parameters import collect_parameters, resolve_source
from xmhash.study.rendering import Table

RECORDED_LIBRARIES = "xmhash", "numpy", "scipy", "numba", "scikit-learn", "pandas", "matplotlib"
RESULT_COLUMNS = [
    *("label", "method", "settings", "bits", "seed", "training_rows"),
    *("database", "database_rows", "rows", "ranking", "direction"),
    *("map", "map_at_100", "stable_map", "stable_map_at_100", "distinct_codes", "excluded_queries"),
    *("queries_without_relevant", "fit_seconds", "query_seconds", "note"),
]
# The manifest records these in fields of their own, or by its location.
_UNLISTED_PARAMETERS = "dataset", "output", "n_seeds"


@contextmanager
def _hide_traceback() -> Iterator[None]:
    """Make IPython show an error in the notebook's parameters as a single line."""
    try:
        yield
    except (ValueError, FileNotFoundError) as error:
        lines = [f"{type(error).__name__}: {error}"]
        vars(error)["_render_traceback_"] = lambda: lines
        raise


def _render_figure(figure: Figure, file_format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, **options)
    return buffer.getvalue()


class NotebookContext:
    """Reads a notebook's parameters, loads its data, and collects its figures, tables and results.

    Nothing is written before `close`, so a notebook that fails leaves its previous output intact.

    Parameters
    ----------
    notebook : str
        The notebook's file name, without ".ipynb".
    namespace : dict
        The notebook's ``globals()``. Each name of its parameters cell is converted in place to the type of
        its default. With a parameter `dataset`, files go to `output`/<data set>/; with a list `datasets`, to
        `output` itself; with neither, to `output`/<notebook name without its number>/. Relative paths start
        at the project root, although Jupyter starts a kernel in notebooks/.
    max_seeds : int, optional
        An upper limit on the parameter `n_seeds`.
    **metadata
        Further values to record in the manifest, beside the parameters.

    Attributes
    ----------
    parameters : dict
    datasets : list of Dataset
    seeds : list of int
    output_directory : Path
    """

    def __init__(
        self,
        notebook: str,
        namespace: MutableMapping[str, Any],
        *,
        max_seeds: int | None = None,
        **metadata: Any,
    ) -> None:
        plots.apply_plot_style()
        self.notebook = notebook
        with _hide_traceback():
            self.parameters = collect_parameters(notebook, namespace)
            namespace.update(self.parameters)
            self.seeds = list(range(check_count(self.parameters.get("n_seeds", 1), "n_seeds")))[:max_seeds]
            self._load_datasets()
            self.output_directory = self._select_output_directory()
        self._metadata = metadata
        self._files: dict[str, bytes] = {}
        self._results: list[pd.DataFrame] = []
        for data in self.datasets:
            self.display_markdown("**Data.** {}: {}", repr(data), data.notes)

    def _load_datasets(self) -> None:
        parameters = self.parameters
        names = [parameters["dataset"]] if "dataset" in parameters else parameters.get("datasets", [])
        self._sources = [resolve_source(str(name), config.get_project_root()) for name in names]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No split was given")  # the displayed notes report it
            self.datasets = [load(source) for source in self._sources]

    def _select_output_directory(self) -> Path:
        output = config.get_project_root() / Path(self.parameters.get("output", "build/figures")).expanduser()
        if "datasets" in self.parameters:
            return output
        if not self.datasets:
            return output / self.notebook.lstrip("0123456789_")
        data, source = self.data, self._sources[0]
        if source in DATASETS:
            return output / data.name
        return output / (
            config.get_output_name()
            or select_directory_name(output, data.name, data.fingerprint, source, [self.notebook])
        )

    @property
    def data(self) -> Dataset:
        """The data set of a notebook that has exactly one."""
        if len(self.datasets) != 1:
            raise ValueError(f"{self.notebook} has {len(self.datasets)} data sets, not 1; use `datasets`")
        return self.datasets[0]

    def display_markdown(self, template: str, *values: Any) -> None:
        """Display Markdown. Text among the values is escaped, so it may come from the user's data."""
        escaped = (value if isinstance(value, Real) else escape_markdown(value) for value in values)
        display(Markdown(template.format(*escaped)))

    def display_output(self, output: Figure | pd.DataFrame) -> None:
        """Display a figure or a DataFrame without saving it."""
        if isinstance(output, Figure):
            display(Image(_render_figure(output, "png", dpi=100)))
        else:
            display(HTML(Table.from_frame(output).to_html("")))

    def display_controls(self, render: Callable[..., Figure | pd.DataFrame], **controls: Any) -> None:
        """Display widgets for the keyword arguments of `render`. A batch run never calls it.

        A str gives a text box, a list a drop-down menu, and a range or tuple a slider.
        """
        if config.is_batch_run():
            self.display_markdown("*In JupyterLab, controls for {} appear here.*", ", ".join(controls))
            return
        from xmhash.reporting.widgets import build_controls  # a batch run does not need ipywidgets

        def update_output(**values: Any) -> None:
            try:
                output = render(**values)
            except ValueError as error:
                self.display_markdown("*{}*", error)
            else:
                self.display_output(output)

        display(build_controls(update_output, controls))

    def _format_caption(self, caption: str, seeds: list[int] | None, data: Dataset | None) -> str:
        datasets = self.datasets if data is None else [data]
        if not datasets:
            return caption
        parts = [", ".join(dataset.name for dataset in datasets)]
        if seeds := self.seeds if seeds is None else seeds:
            parts.append(f"seeds {seeds[0]}–{seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}")
        return f"{caption} Data: {'; '.join(parts)}."

    def _stage_file(self, name: str, content: bytes) -> None:
        with _hide_traceback():
            check_replaceable(self.output_directory, [name])
        self._files[name] = content

    def save_figure(
        self,
        figure: Figure,
        name: str,
        caption: str,
        seeds: list[int] | None = None,
        data: Dataset | None = None,
    ) -> None:
        """Display a figure with its caption, and have `close` write it as PNG and PDF.

        The caption names the `seeds` and the `data` behind the figure: by default, all of the notebook's.
        """
        plots.add_caption(figure, self._format_caption(caption, seeds, data))
        png = _render_figure(figure, "png", dpi=110, metadata={"Software": None})
        figure.set_layout_engine("none")  # solving the layout again would take as long as drawing
        pdf = _render_figure(
            figure, "pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None}
        )
        self._stage_file(f"{name}.png", png)
        self._stage_file(f"{name}.pdf", pdf)
        display(Image(png, alt=name))

    def save_table(
        self,
        table: Table | pd.DataFrame,
        name: str | None,
        caption: str,
        seeds: list[int] | None = None,
        data: Dataset | None = None,
    ) -> None:
        """Display a table and, if it has a name, have `close` write it as CSV, Markdown and LaTeX."""
        if not isinstance(table, Table):
            table = Table.from_frame(table)
        caption = self._format_caption(caption, seeds, data)
        if name:
            self._stage_file(f"{name}.csv", format_csv(table.numbers).encode())
            self._stage_file(f"{name}.md", table.to_markdown(caption).encode())
            self._stage_file(f"{name}.tex", table.to_latex(caption).encode())
        display(HTML(table.to_html(caption)))

    def save_csv(self, frame: pd.DataFrame, name: str) -> None:
        """Have `close` write the numbers behind a figure as CSV, without displaying them."""
        self._stage_file(f"{name}.csv", format_csv(frame).encode())

    def record_results(self, results: pd.DataFrame, extra_columns: tuple[str, ...] = ()) -> pd.DataFrame:
        """Have `close` add `RESULT_COLUMNS` and `extra_columns` to results.csv, and return `results`."""
        self._results.append(results.reindex(columns=list(dict.fromkeys([*RESULT_COLUMNS, *extra_columns]))))
        return results

    def close(self) -> None:
        """Write this notebook's files, results and manifest entry. It may be called repeatedly."""
        parameters = {
            name: value for name, value in self.parameters.items() if name not in _UNLISTED_PARAMETERS
        }
        provenance = {
            "data_hash": ",".join(data.fingerprint for data in self.datasets) or None,
            "parameters": parameters | self._metadata,
            "seeds": self.seeds,
            "versions": {"python": platform.python_version(), **{n: version(n) for n in RECORDED_LIBRARIES}},
        }
        if "dataset" in self.parameters and self._sources[0] not in DATASETS:
            provenance["source"] = self._sources[0]
        results = pd.concat(self._results).drop_duplicates() if self._results else None
        with _hide_traceback():
            commit_outputs(self.output_directory, self.notebook, self._files, results, provenance)
