"""Interactive controls for notebooks that run in JupyterLab."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets


def build_controls(callback: Callable[..., None], controls: Mapping[str, Any]) -> ipywidgets.VBox:
    """Return one widget per control, above the output of `callback`, which takes their values by name."""
    widgets = {name: _build_widget(name, values) for name, values in controls.items()}
    return ipywidgets.VBox([*widgets.values(), ipywidgets.interactive_output(callback, widgets)])


def _build_widget(name: str, values: Any) -> ipywidgets.Widget:
    if isinstance(values, str):
        return ipywidgets.Text(values, description=name, continuous_update=False)
    if isinstance(values, list):
        return ipywidgets.Dropdown(options=values, description=name)
    return ipywidgets.SelectionSlider(
        options=list(values), value=values[len(values) // 2], description=name, continuous_update=False
    )
