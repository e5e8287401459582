"""Starting Jupyter kernels in this interpreter, whatever kernels the user has installed."""

import json
import sys
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

KERNEL_NAME = "python3"
_KERNEL_SPEC = {
    "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=50"],
    "display_name": "Python 3 (xmhash)",
    "language": "python",
}


def create_kernel_manager_class(environment: dict[str, str]) -> type[AsyncKernelManager]:
    """Return a kernel manager class for nbclient that starts this interpreter with `environment`."""

    class InterpreterKernelManager(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            return KernelSpec(**_KERNEL_SPEC)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(**options, env=environment)

    return InterpreterKernelManager


def write_kernel_spec(jupyter_path: Path) -> None:
    """Define the "python3" kernel as this interpreter, for a Jupyter whose JUPYTER_PATH is `jupyter_path`."""
    directory = jupyter_path / "kernels" / KERNEL_NAME
    directory.mkdir(parents=True)
    (directory / "kernel.json").write_text(json.dumps(_KERNEL_SPEC))
