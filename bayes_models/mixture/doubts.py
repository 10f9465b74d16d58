"""What is doubtful about a mixture's best optimum: a rival, or a component too many."""

from collections.abc import Sequence

import numpy as np

from bayes_models.em.climb import Climber, Run, evaluate
from bayes_models.inference.standard_errors import largest_difference
from bayes_models.inputs.blocks import LocalBlocks
from bayes_models.mixture.equations import Arrays, Rows
from bayes_models.mixture.model import Mixture
from bayes_models.mixture.steps import MixturePoint
from bayes_models.numerics.tuples import fieldwise, pick, stack
from bayes_models.priors.normal import centred

# A dip of fewer nats between two optima is no barrier, to a sampler or to a conclusion.
_LEAST_BARRIER = 1.0
# A rival is named at once if it is under 20 times less likely and moves this share of the rows.
_CLOSE_GAP, _MATERIAL_SHARE = 3.0, 0.1
_REFIT = Climber(max_iter=6, tol=1e-6, accelerate=True)  # the others take over a duplicate at once
_MANY_PARAMETERS = 10  # from here on, chance adds reliably under a nat for each


def _aligned(model: Mixture, params: Arrays, point: MixturePoint) -> Arrays:
    return pick(model.align(stack([params]), point), 0)


def on_one_peak(rows: Rows, model: Mixture, known: Run, other: Run) -> bool:
    """Whether two runs of equal height have the same parameters, or a ridge between them."""
    ours = known.point.params
    theirs = _aligned(model, other.point.params, known.point)
    middle = fieldwise(lambda a, b: (a + b) / 2, ours, theirs)
    top, dip = (
        rows.weights @ model.pointwise(p, rows) + model.log_prior(p) for p in (ours, middle)
    )
    return dip > top - _LEAST_BARRIER or bool(model.unidentified)


def rival_note(
    model: Mixture,
    best: MixturePoint,
    rivals: Sequence[tuple[float, Arrays]],
    sample: LocalBlocks[Rows],
) -> list[str]:
    rows = sample.makers[0]()
    for gap, rival in rivals:
        pair = [best.params, _aligned(model, rival, best)]
        ours, theirs = (model.responsibilities(params, rows) for params in pair)
        moved = rows.weights @ np.abs(ours - theirs).sum(axis=1) / 2 / rows.weights.sum()
        if gap < _CLOSE_GAP and moved > _MATERIAL_SHARE:
            return [
                f"A rival optimum fits about as well, {gap:.2g} nats below this one, and assigns "
                f"{moved:.0%} of the rows differently: {largest_difference(model, pair, sample)}. "
                "These data cannot choose between the two."
            ]
    return []


def problems(model: Mixture, run: Run, sample: LocalBlocks[Rows]) -> list[str]:
    fits = model.each_component(model.fitted(run.point)[1:])
    own = [problem for each, _, fitted in fits for problem in each.problems(fitted)]
    if not model.unidentified:
        return [*filter(None, [_surplus_component(model, run, sample)]), *own]
    n_free, rank = model.unidentified
    return [
        f"The model is not identified: {model.n_components} classes have {n_free} parameters, but "
        f"these items determine only {rank} degrees of freedom. Fit fewer classes or add items.",
        *own,
    ]


def _surplus_component(model: Mixture, run: Run, sample: LocalBlocks[Rows]) -> str | None:
    """Name a component that is empty, or that adds no more than chance would."""
    n, (params, totals, _) = model.n_components, run.point
    if n == 1 or not run.converged:
        return None
    advice = "Fit fewer components, or compare sizes with bm.select."
    if (size := totals.gate.assigned[-1, 0]) < min(0.5, totals.n_obs / n / 10):
        return f"Component {n - 1} is empty: it holds {size:.2g} rows. {advice}"
    fewer = model.sized(n - 1)
    without = [pick(params, np.delete(np.arange(n), k)) for k in range(n)]
    without = [(centred(each[0]), *each[1:]) for each in without]
    (whole,) = evaluate(model.e_step, [params], sample)
    heights = [each.log_likelihood for each in evaluate(fewer.e_step, without, sample)]
    spare = int(np.argmax(heights))
    (refit,) = _REFIT.run(fewer, [without[spare]], sample)
    gain = whole.log_likelihood - refit.point.stats.log_likelihood
    extra = sum(part.n_effective(own, spare) for part, own in model.each_part(run.point))
    if gain > extra * min(np.log(totals.n_obs) / 2, 2 if extra < _MANY_PARAMETERS else 1):
        return None
    return (
        f"Component {spare} is close to a duplicate of another, or to empty: its {extra:.0f} "
        f"parameters raise the log-likelihood by only {max(gain, 0):.1f}. {advice}"
    )
