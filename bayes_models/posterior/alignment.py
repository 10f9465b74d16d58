"""Draws, moved on to their EM fit, and stretched to a survey's design."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayes_models.em.climb import Params, Point, Rows
from bayes_models.inference.fit import Draws, Fit, Sampled
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Data
from bayes_models.numerics.tuples import mean_of, pick, stack
from bayes_models.posterior import diagnostics


def aligned(
    fit: Fit, blocks: Blocks[Rows], data: Data | None, sampled: Sampled
) -> tuple[Fit, Draws]:
    model, point = fit.model, fit.point_on(blocks)
    assert point is not None
    if sampled.extension and sampled.extension.asymmetry:
        params, fit = sampled.draws, _labelled_as(fit, point, sampled.draws, blocks)
        point = fit.point_on(blocks) or point
    else:
        params = model.align(sampled.draws, point)
    if fit.survey and not sampled.extension:
        params = model.moved(params, point, partial(fit.survey.adjusted, model, blocks))
    values = raw = model.named(params, blocks)
    if not all(map(np.array_equal, params, sampled.draws, strict=True)):
        raw = model.named(sampled.draws, blocks)
    rivals = diagnostics.unvisited_rivals(fit, point, blocks, values)
    return fit, Draws(sampled, params, values, raw, data, *rivals)


def _labelled_as(fit: Fit, point: Point, draws: Params, blocks: Blocks[Rows]) -> Fit:
    """Where the draws keep their labels, the fit takes theirs."""
    if not fit.model.permutes:
        return fit
    (turn,) = fit.model.turns(stack([mean_of(draws)]), point)
    params = pick(fit.params, turn.argmax(axis=0))
    estimates = {name: each[0] for name, each in fit.model.named(stack([params]), blocks).items()}
    return replace(fit, params=params, estimates=estimates, errors=None)
