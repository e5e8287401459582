"""CCA-ITQ (Gong and Lazebnik, CVPR 2011), adapted to search across two views. See docs/itq.md."""

from numbers import Real
from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool
from xmhash._core.validation import check_count
from xmhash.methods.algebra import normalize_rows
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.itq.canonical import CanonicalAnalysis
from xmhash.methods.itq.coordinates import MAX_WIDTH
from xmhash.methods.itq.quantization import (
    compute_hubness,
    draw_rotation,
    fit_decoder,
    quantize_projections,
    update_rotation,
)
from xmhash.methods.itq.selection import select_settings
from xmhash.methods.steps import Linear, Unit, apply_steps

# The candidates of each setting, in the order of the search. The first is the default.
ALIGNMENTS = 0.0, 0.2
RIDGES = 1.0, 0.03, 0.3, 3.0, 10.0
POWERS = 0.5, 0.0, 1.0
MAX_ROTATION_ROWS = 5000  # pairs in the sample that the rotation is learned from
MAX_REFERENCE_QUERIES = 2000  # pairs in the sample that hubness is measured against
HUBNESS_WEIGHT = 0.5  # the gain that an item loses per unit of hubness


class ITQ(Hasher):
    """Rotate the views' top canonical projections so that their signs lose little. It needs no labels.

    `ridge`, `alignment` and `power`, where None, are selected on a validation split of the training rows.

    Parameters
    ----------
    n_bits : the code length r
    ridge : added to the diagonal of each view's covariance, as a multiple of its mean eigenvalue
    alignment : the multiple of the views' mean covariance that is added to their cross-covariance.
        It helps when column j means the same in both views, as with CLIP, and needs equal widths.
    power : each canonical pair is scaled by its correlation to this power
    n_components : the number of canonical pairs that the r bits encode; by default r, and at most the rank
    n_iter : the iterations that learn the rotation; 0 keeps a random one

    Attributes
    ----------
    settings_ : dict
        The values of ridge, alignment, power and n_components that were used.
    decoder_ : (r, n_components) array
        A code b stands for the unit-length projection b @ decoder_.
    gain_ : float
        The inner product of a projection with its decoded code, which database codes aim for.
    reference_queries_, mean_hubness_ : dicts by view
        Projections of a sample of the other view's training rows, and the view's mean hubness against them.
    """

    supervised = False

    def __init__(
        self,
        n_bits: int = 64,
        *,
        ridge: float | None = None,
        alignment: float | None = None,
        power: float | None = None,
        n_components: int | None = None,
        n_iter: int = 30,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.ridge, self.alignment, self.power = n_bits, ridge, alignment, power
        self.n_components, self.n_iter, self.random_state = n_components, n_iter, random_state

    @acquire_thread_pool()
    def learn(self, views: Views, labels: None, rng: np.random.Generator) -> Learned:
        candidates = self._list_candidates(views)
        analysis = self.feature_cache.get_or_compute(
            views.values(), "canonical analysis", lambda: CanonicalAnalysis(*views.values())
        )
        settings = select_settings(analysis, candidates)
        projections = analysis.get_projections(settings)
        component_count = projections[0].shape[1]
        self.settings_ = settings._replace(n_components=component_count)._asdict()

        sample = rng.permutation(analysis.coordinates[0].shape[0])[:MAX_ROTATION_ROWS]
        Z = [normalize_rows(X.take_rows(sample) @ W) for X, W in zip(analysis.coordinates, projections)]
        R, stacked = draw_rotation(component_count, self.n_bits, rng), np.vstack(Z)
        for _ in range(self.n_iter):
            R = update_rotation(stacked, R)
        self.decoder_, self.gain_ = fit_decoder(stacked, R)
        samples = [projected[:MAX_REFERENCE_QUERIES].copy() for projected in Z]
        self.reference_queries_ = dict(zip(views, samples[::-1]))
        self.mean_hubness_ = {
            name: float(compute_hubness(items, self.reference_queries_[name]).mean())
            for name, items in zip(views, samples)
        }

        functions = {
            name: [*X.build_steps(W), Unit(), Linear(self.decoder_.T)]
            for name, X, W in zip(views, analysis.coordinates, projections)
        }
        return Learned(functions)

    def _list_candidates(self, views: Views) -> dict[str, list[Any]]:
        """Return the values to try for each setting, after checking those that the constructor was given."""
        widths = [X.shape[1] for X in views.values()]
        is_alignable = widths[0] == widths[1] <= MAX_WIDTH
        if self.alignment and not is_alignable:
            raise ValueError(
                f"alignment={self.alignment} needs views of equal width, at most {MAX_WIDTH}, not {widths}"
            )
        if self.n_components is not None:
            check_count(self.n_components, "n_components", self.n_bits)
        if self.n_iter != 0:
            check_count(self.n_iter, "n_iter")
        defaults = {
            "alignment": ALIGNMENTS if is_alignable else [0.0],
            "ridge": RIDGES,
            "power": POWERS,
            "n_components": [self.n_bits],
        }
        given = self.get_params()
        for name in defaults:
            if not isinstance(given[name], Real | None):
                raise ValueError(f"{name} must be a number, or None to select it, not {given[name]!r}")
        return {
            name: list(values) if given[name] is None else [given[name]] for name, values in defaults.items()
        }

    def _compute_item_codes(self, views: Views, space: str) -> np.ndarray:
        projections = [apply_steps(self.functions_[name][:-1], X) for name, X in views.items()]
        Z = normalize_rows(np.sum(projections, axis=0))
        if len(views) > 1:
            return quantize_projections(Z, self.decoder_, self.gain_)
        # A hub is near many queries, and would displace their own items; a lower gain lowers its scores.
        (view,) = views
        excess_hubness = compute_hubness(Z, self.reference_queries_[view]) - self.mean_hubness_[view]
        return quantize_projections(Z, self.decoder_, self.gain_ - HUBNESS_WEIGHT * excess_hubness)
