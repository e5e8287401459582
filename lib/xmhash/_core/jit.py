"""Just-in-time compilation of numerical kernels."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles a function with `numba.njit(nogil=True, **options)`.

    The machine code is cached on disk. If numba finds no writable cache directory, each process compiles it.
    """
    options = {"nogil": True, **options}

    def decorate_function(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # "cannot cache function …: no locator available"
            return njit(**options)(function)

    return decorate_function
