"""What is doubtful about a mixture's best optimum: a rival, or a component too many."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_models.em.climb import Params, Point, Rows, Run, evaluate
from bayes_models.em.search import Climber
from bayes_models.errors import largest_difference
from bayes_models.inputs.blocks import LocalBlocks
from bayes_models.numerics.tuples import fieldwise, pick, stack

# A dip of fewer nats between two optima is no barrier, to a sampler or to a conclusion.
_LEAST_BARRIER = 1.0
# A rival is named at once if it is under 20 times less likely and moves this share of the rows.
_CLOSE_GAP = 3.0
_MATERIAL_SHARE = 0.1


def _aligned(family: Any, params: Params, point: Point) -> Params:
    return pick(family.align(stack([params]), point), 0)


def on_one_peak(rows: Rows, family: Any, known: Run, other: Run) -> bool:
    """Whether two runs of equal height have the same parameters, or a ridge between them."""
    ours = known.point.params
    theirs = _aligned(family, other.point.params, known.point)
    halfway = fieldwise(lambda a, b: (a + b) / 2, ours, theirs)
    heights = [
        rows.weights @ family.pointwise(params, rows) + family.log_prior(params)
        for params in (ours, halfway)
    ]
    return heights[1] > heights[0] - _LEAST_BARRIER or bool(family.identification_problem())


def rival_note(
    family: Any, best: Point, rivals: Sequence[tuple[float, Params]], sample: LocalBlocks[Rows]
) -> list[str]:
    rows = sample.makers[0]()
    for gap, rival in rivals:
        pair = [best.params, _aligned(family, rival, best)]
        ours, theirs = (family.responsibilities(params, rows) for params in pair)
        moved = rows.weights @ np.abs(ours - theirs).sum(axis=1) / 2 / rows.weights.sum()
        if gap < _CLOSE_GAP and moved > _MATERIAL_SHARE:
            return [
                f"A rival optimum fits about as well, {gap:.2g} nats below this one, and assigns "
                f"{moved:.0%} of the rows differently: {largest_difference(family, pair, sample)}. "
                "These data cannot choose between the two."
            ]
    return []


def surplus_component(family: Any, run: Run, sample: LocalBlocks[Rows]) -> str | None:
    """Name a component that is empty, or that adds no more than chance would."""
    n, (params, totals, _) = family.n_components, run.point
    if n == 1 or not run.converged:
        return None
    advice = "Fit fewer components, or compare sizes with bm.select."
    if (size := totals.gate.assigned[-1, 0]) < min(0.5, totals.n_obs / n / 10):
        return f"Component {n - 1} is empty: it holds {size:.2g} rows. {advice}"
    fewer = replace(family, n_components=n - 1)
    without = [pick(params, np.delete(np.arange(n), k)) for k in range(n)]
    without = [each._replace(gate=each.gate - each.gate.mean(axis=0)) for each in without]
    (whole,) = evaluate(family.e_step, [params], sample)
    spare = int(
        np.argmax([each.log_likelihood for each in evaluate(fewer.e_step, without, sample)])
    )
    (refit,) = Climber(6, 1e-6, True).run(fewer, [without[spare]], sample)
    gain = whole.log_likelihood - refit.point.stats.log_likelihood
    extra = family.n_effective(run.point, spare)
    if gain > extra * min(np.log(totals.n_obs) / 2, 2 if extra < 10 else 1):
        return None
    return (
        f"Component {spare} is close to a duplicate of another, or to empty: its {extra:.0f} "
        f"parameters raise the log-likelihood by only {max(gain, 0):.1f}. {advice}"
    )
