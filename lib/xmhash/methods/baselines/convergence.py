"""The convergence warning of the baselines that iterate on codes."""

import numpy as np

from xmhash.methods.diagnostics import warn_unconverged

# The published iteration limits often end a solver while a few bits near zero still flip.
MAX_CHANGED_FRACTION = 0.01


def warn_if_codes_changed(solver: str, max_iter: int, previous: np.ndarray, current: np.ndarray) -> None:
    """For a solver that reached `max_iter`, warn if its last iteration flipped over 1% of the signs."""
    changed_fraction = np.mean((previous > 0) != (current > 0))
    if changed_fraction > MAX_CHANGED_FRACTION:
        warn_unconverged(
            solver, max_iter, detail=f"the last iteration changed {changed_fraction:.1%} of the bits"
        )
