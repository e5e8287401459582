"""The executed notebooks as linked HTML pages that need no network: equations become MathML."""

import html
import re
from pathlib import Path
from urllib.parse import quote

import nbformat
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from papermill.execute import ERROR_MARKER_TAG
from pygments.formatters import HtmlFormatter

from xmhash._core.atomic_io import write_text_atomically

STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1c1c1c; max-width: 68rem; margin: auto; padding: 2rem; }
a { color: #0060a0; } img { max-width: 100%; height: auto; } h1, h2, h3 { line-height: 1.25; }
nav { border-bottom: 1px solid #ddd; padding-bottom: .5rem; } .prompt, .anchor-link { display: none; }
.input_area { background: #f6f6f6; margin: .6rem 0; } .output_subarea { overflow-x: auto; }
pre { font-size: 13px; margin: 0; padding: .5rem .7rem; overflow-x: auto; } code { font-size: 90%; }
table { border-collapse: collapse; font-size: 13px; margin: .6rem 0 1.2rem; }
th, td { border-bottom: 1px solid #ddd; padding: .2rem .6rem; text-align: left; vertical-align: top; }
math { font-family: "Latin Modern Math", "STIX Two Math", "Cambria Math", math; font-size: 108%; }
math[display=block] { margin: .8rem 0; } h2 { margin-top: 1.8em; }
details { background: #f3f7fa; padding: .4rem .8rem; margin: .5rem 0; }
blockquote { border-left: 3px solid #ccc; margin-left: 0; padding-left: 1rem; }
"""


class _MathRenderer(IPythonRenderer):
    def inline_math(self, body: str) -> str:
        return convert(body)

    def block_math(self, body: str) -> str:
        return convert(body, display="block")


def _render_markdown(source: str) -> str:
    return MarkdownWithMath(renderer=_MathRenderer(escape=False)).render(source)


def create_exporter() -> HTMLExporter:
    """Return an exporter that renders equations as MathML. One exporter serves any number of notebooks."""
    exporter = HTMLExporter(template_name="basic", filters={"markdown2html": _render_markdown})
    exporter.environment.filters["markdown2html"] = _render_markdown
    return exporter


def render_notebook(notebook: NotebookNode, exporter: HTMLExporter) -> str:
    """Return an executed notebook as an HTML fragment, after removing its progress bars."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if "\r" not in output.get("text", "")]
    return exporter.from_notebook_node(notebook)[0]


def render_page(title: str, body: str) -> str:
    """Return a self-contained HTML page around the fragment `body`."""
    style = STYLE + HtmlFormatter().get_style_defs(".highlight")
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><style>{style}</style>'
    return f'<!doctype html><html lang="en">{head}<title>{html.escape(title)}</title><body>{body}</html>\n'


def get_title(notebook: NotebookNode) -> str:
    """Return a notebook's first top-level heading."""
    sources = (cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    heading = next((source for source in sources if source.startswith("# ")), "")
    return heading.partition("\n")[0].removeprefix("# ")


def _has_failed(notebook: NotebookNode) -> bool:
    return any(ERROR_MARKER_TAG in cell.metadata.get("tags", ()) for cell in notebook.cells)


def _get_page_url(pages: dict[str, list[str]], name: str, dataset: str) -> str:
    """Return the URL of a notebook's page on `dataset`, or else on another data set, or else of the index."""
    if name not in pages:
        return "index.html"
    return f"{quote(dataset if dataset in pages[name] else pages[name][0])}/{name}.html"


def _add_navigation(body: str, pages: dict[str, list[str]], name: str, dataset: str) -> str:
    """Point a page's notebook links at the other pages, and add a bar with its runs on other data sets."""
    body = re.sub(
        r'href="(\d\d_\w+)\.ipynb', lambda link: f'href="../{_get_page_url(pages, link[1], dataset)}', body
    )
    links = " · ".join(
        f'<a href="../{_get_page_url(pages, name, other)}">{html.escape(other)}</a>' for other in pages[name]
    )
    return f'<nav><a href="../index.html">Contents</a> | On {html.escape(dataset)} | {links}</nav>{body}'


def write_report(executed_directory: Path, report_directory: Path) -> Path:
    """Render each <data set>/<notebook>.ipynb as <data set>/<notebook>.html, and return the index's path."""
    pages: dict[str, list[str]] = {}  # notebook -> the data sets that it was executed on
    paths = executed_directory.glob("*/[!.]*.ipynb")
    for name, dataset in sorted((path.stem, path.parent.name) for path in paths):
        pages.setdefault(name, []).append(dataset)

    exporter = create_exporter()
    rows = []
    for name, datasets in pages.items():
        links = []
        for dataset in datasets:
            notebook = nbformat.read(executed_directory / dataset / f"{name}.ipynb", 4)
            title = get_title(notebook)
            body = _add_navigation(render_notebook(notebook, exporter), pages, name, dataset)
            write_text_atomically(report_directory / dataset / f"{name}.html", render_page(title, body))
            status = " (failed)" if _has_failed(notebook) else ""
            links.append(
                f'<a href="{_get_page_url(pages, name, dataset)}">{html.escape(dataset)}</a>{status}'
            )
        rows.append(f"<tr><td>{name[:2]}</td><td>{html.escape(title)}</td><td>{', '.join(links)}</td></tr>")

    table = f"<table><tr><th></th><th>Notebook</th><th>Executed on</th></tr>{''.join(rows)}</table>"
    introduction = "<p>A companion to two papers on cross-modal hashing. Each page shows its latest run.</p>"
    index_path = report_directory / "index.html"
    write_text_atomically(index_path, render_page("xmhash", f"<h1>xmhash</h1>{introduction}{table}"))
    return index_path
