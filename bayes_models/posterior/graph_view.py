"""A user's PyMC graph, seen from the model within it. Importing this module imports PyMC."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors, graph_replace

from bayes_models.inference.graph_data import Origin, prefix_of
from bayes_models.inference.model import WEIGHT, Model, Named
from bayes_models.inputs.data import Data
from bayes_models.support.aliases import Graph, Tensor
from bayes_models.support.options import listing


class Values(NamedTuple):
    """Of one draw, or of many: what the model's likelihood reads, the user's deterministics, the
    log density of each term, and the pointwise terms of the likelihood."""

    reads: Named
    derived: Named
    terms: Named
    pointwise: Named


class GraphView:
    """The model is found by its observed variable, so it may lie in a named sub-model, and any of
    its variables may have been replaced by ``pm.do`` or fixed by ``pm.observe``."""

    def __init__(self, graph: Graph) -> None:
        if not isinstance(graph, pm.Model):
            raise ValueError(f"graph must be a PyMC model, not {type(graph).__name__}.")
        found = [rv for rv in graph.observed_RVs if hasattr(rv.owner.op, "origin")]
        if len(found) != 1:
            raise ValueError(
                f"The graph holds {listing(rv.name for rv in found)}. Pass the one sub-model that "
                "to_pymc returned."
                if found
                else "The graph has no observed variable from to_pymc. For draws of a graph of "
                "your own with the same variables, use align(idata) without it."
            )
        (self.observed,), self.graph = found, graph.root
        self.origin: Origin = self.observed.owner.op.origin
        self.prefix = prefix_of(self.observed)

    @cached_property
    def reads(self) -> dict[str, Tensor]:
        """What stands for each of the model's own variables."""
        dims, node = self.origin.model.dims(), self.observed.owner
        found = dict(zip(self.origin.reads, node.op.dist_params(node), strict=False))
        for name, variable in found.items():  # PyMC pads each with an axis for the rows
            padded = variable.ndim > len(dims[name])
            found[name] = variable.owner.inputs[0] if padded else variable
        rest = [name for name in dims if name not in found and self.prefix + name in self.graph]
        others = {name: self.graph[self.prefix + name] for name in rest}
        return found | {name: a for name, a in others.items() if a is not self.observed}

    def is_ours(self, variable: Tensor) -> bool:
        return self.reads.get(str(variable.name).removeprefix(self.prefix)) is variable

    def check_holds(self, model: Model, data: Data) -> None:
        if self.origin.model.coords() != model.coords() or self.origin.model.dims() != model.dims():
            raise ValueError("The graph comes from another model, or from other columns.")
        for name, (_, values) in model.inputs(data).arrays.items():
            held = self.graph[self.prefix + name]
            held = self.graph.rvs_to_values[self.observed] if name.endswith("_observed") else held
            found = held.eval(mode="FAST_COMPILE")
            size = np.abs(np.nan_to_num(values)).max(initial=0)
            if found.shape != values.shape or not np.allclose(
                found, values, 1e-9, 1e-12 * size, True
            ):
                raise ValueError(
                    f"The graph's {name} are not those of these rows. Pass the rows that it holds, "
                    "as in sample_posterior(X, graph=graph), or set them with set_data."
                )
        if data.groups is None and (data.weights != 1).any():
            self._check_weighs_rows()

    def _check_weighs_rows(self) -> None:
        graph, dims = self.graph, self.graph.named_vars_to_dims
        by_row = {each for each in graph.data_vars if "row" in dims.get(each.name, ())}
        for rv in (rv for rv in graph.observed_RVs if not self.is_ours(rv)):
            read = {*ancestors([rv])}
            is_by_row = read & by_row or "row" in dims.get(rv.name, ())
            if is_by_row and graph[self.prefix + WEIGHT] not in read:
                raise ValueError(
                    f"The rows have weights, but {rv.name!r} would count each of them once. Repeat "
                    f"the rows, or weigh it: pm.Potential({rv.name!r}, graph[{WEIGHT!r}] * "
                    "pm.logp(distribution, values), dims='row')."
                )

    @cached_property
    def pointwise(self) -> list[Tensor]:
        """The observed variables but for fixed parameters, and potentials with a term to a row."""
        graph, found = self.graph, [rv for rv in self.graph.observed_RVs if not self.is_ours(rv)]
        if several := [each for each in graph.potentials if each.ndim]:
            lengths = [
                each.shape[0] for each in graph.replace_rvs_by_values([self.observed, *several])
            ]
            n_units, *own = self.evaluated(lengths, "FAST_COMPILE")(self.initial)
            found += [each for each, length in zip(several, own, strict=True) if length == n_units]
        return found

    @cached_property
    def initial(self) -> Named:
        """The free variables' values where PyMC would start them."""
        return self.constrained(self.graph.initial_point(random_seed=0))

    @cached_property
    def constrained(self) -> Callable[[Named], Named]:
        """From a point of the value variables."""
        graph, free = self.graph, self.graph.free_RVs
        function = graph.compile_fn(
            graph.replace_rvs_by_values(free), inputs=graph.value_vars, mode="FAST_COMPILE"
        )
        return lambda point: dict(zip((rv.name for rv in free), function(point), strict=True))

    @cached_property
    def _forward(self) -> tuple[list[Variable], list[Variable]]:
        """Stand-ins for the free variables, and the value variables in terms of them."""
        graph, free = self.graph, self.graph.free_RVs
        inputs = [rv.type() for rv in free]
        forward = [
            own.forward(rv, *rv.owner.inputs) if (own := graph.rvs_to_transforms[rv]) else rv.copy()
            for rv in free
        ]
        known = {rv: graph.rvs_to_values[rv] for rv in graph.observed_RVs}
        return inputs, graph_replace(
            forward, dict(zip(free, inputs, strict=True)) | known, strict=False
        )

    def unconstrained(self, free: Named) -> Named:
        """The inverse of ``constrained``."""
        return dict(
            zip((a.name for a in self.graph.value_vars), self._to_values(free), strict=True)
        )

    @cached_property
    def _to_values(self) -> Callable[[Named], list[np.ndarray]]:
        return self.evaluated(self.graph.value_vars, "FAST_COMPILE")

    def evaluated(
        self, outputs: list[Tensor], mode: str | None = None
    ) -> Callable[[Mapping[str, np.ndarray]], list[np.ndarray]]:
        """Expressions in the value variables, as a function of the free ones. Those pass through
        their transforms, so a value that one rules out, such as an unordered one, gives NaN."""
        graph, free, (inputs, forward) = self.graph, self.graph.free_RVs, self._forward
        values = dict(zip((graph.rvs_to_values[rv] for rv in free), forward, strict=True))
        replaced = graph_replace([each.copy() for each in outputs], values, strict=False)
        function = pm.compile(inputs, replaced, on_unused_input="ignore", mode=mode)
        return lambda point: function(*(np.asarray(point[rv.name], rv.dtype) for rv in free))

    @cached_property
    def values_at(self) -> Callable[[Mapping[str, np.ndarray]], Values]:
        graph = self.graph
        theirs = [each for each in graph.deterministics if not self.is_ours(each)]
        terms = [*graph.basic_RVs, *graph.potentials]
        logps = dict(zip(terms, graph.logp(terms, jacobian=False, sum=False), strict=True))
        named = [self.reads, {each.name: each for each in theirs}]
        groups = [
            dict(zip(a, graph.replace_rvs_by_values(list(a.values())), strict=True)) for a in named
        ]
        groups.append({each.name: pt.sum(logp) for each, logp in logps.items()})
        is_own = self.pointwise == [self.observed]  # which the model works out for itself
        groups.append({} if is_own else {each.name: logps[each] for each in self.pointwise})
        function = self.evaluated([a for group in groups for a in group.values()])

        def values_at(point: Mapping[str, np.ndarray]) -> Values:
            found = iter(function(point))
            return Values(*({name: np.array(next(found)) for name in group} for group in groups))

        return values_at

    @cached_property
    def upstream(self) -> list[Tensor]:
        """The user's continuous free variables that the model's likelihood reads."""
        replaced = [each for each in self.reads.values() if each not in self.graph.free_RVs]
        replaced += [a for name, a in self.reads.items() if a.name != self.prefix + name]
        read, ours = set(ancestors(replaced)), {self.prefix + name for name in self.reads}
        free = (rv for rv in self.graph.free_RVs if rv in read and rv.name not in ours)
        return [rv for rv in free if rv.dtype.startswith("float")]

    def words(self) -> list[str]:
        """The graph as PyMC prints it, without its data."""
        lines = (" ".join(line.split()) for line in self.graph.str_repr().splitlines())
        return [line for line in lines if line and " = Data(" not in line]
