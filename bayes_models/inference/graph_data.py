"""The data and the observed variable of a PyMC graph. Importing this module imports PyMC."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import extract_obs_data
from pytensor.tensor.sharedvar import TensorSharedVariable

from bayes_models.inference.model import Inputs, Model
from bayes_models.support.aliases import Graph, Tensor


class WithHoles(TensorSharedVariable):
    """Data whose NaNs reach the log density as they are, to be marginalised there. ``pm.Data``
    refuses them, and ``pm.set_data`` makes a masked array of them, which numba cannot read."""

    def set_value(self, new_value: np.ndarray, borrow: bool = False) -> None:
        numbers = np.ma.filled(np.ma.asarray(new_value, float), np.nan)
        super().set_value(np.ascontiguousarray(numbers), borrow)


def may_have_holes(observed: Tensor) -> bool:
    """PyMC derives a density anew for each of its verbs, so it can suit the data of the moment."""
    try:
        return bool(np.isnan(extract_obs_data(observed)).any())
    except TypeError:
        return True


class Origin(NamedTuple):
    """What an observed variable knows of itself, also after ``pm.do`` has copied the graph.
    ``reads`` names its first inputs."""

    model: Model
    reads: tuple[str, ...]


def add_data(inputs: Inputs, coords: Mapping[str, Sequence]) -> dict[str, Tensor]:
    """To the current model, with the dimensions of the data and the ``coords``."""
    graph, containers = pm.modelcontext(None), dict[str, Tensor]()
    for dim, labels in {**coords, **inputs.coords}.items():
        if dim in graph.coords and list(graph.coords[dim]) != list(labels):
            raise ValueError(
                f"The enclosing PyMC model has another dimension named {dim!r}. Models in one "
                "graph share their rows, columns and number of components."
            )
        graph.add_coord(dim, labels)
    for name, (dims, values) in inputs.arrays.items():
        shape = [
            None if dim in inputs.coords else n for dim, n in zip(dims, values.shape, strict=True)
        ]
        kind, numbers = pt.TensorType("float64", shape), np.ascontiguousarray(values, float)
        containers[name] = WithHoles(kind, numbers.copy(), strict=False, name=graph.name_for(name))
        graph.register_data_var(containers[name], dims)
    return containers


def add_observed(
    model: Model,
    name: str,
    observed: Tensor,
    reads: Mapping[str, Tensor],
    data: Sequence[Tensor],
    functions: tuple[Callable, Callable],
) -> None:
    """One value for each row or group, which the first axis of all ``data`` runs over. Both
    ``functions``, its density and its draws, get the ``reads`` by name and then the data."""
    (logp, random), graph = functions, pm.modelcontext(None)
    dims, ndims = graph.named_vars_to_dims[observed.name], [each.ndim for each in reads.values()]

    def unpadded[T: (Tensor, np.ndarray)](inputs: Sequence[T]) -> tuple[dict[str, T], Sequence[T]]:
        own = (each[(0,) * (each.ndim - ndim)] for each, ndim in zip(inputs, ndims, strict=False))
        return dict(zip(reads, own, strict=True)), inputs[len(reads) : -1]

    cores = [[f"a{i}_{axis}" for axis in range(n)] for i, n in enumerate(ndims)]
    cores += [[f"b{i}_{axis}" for axis in range(1, each.ndim)] for i, each in enumerate(data)]
    outer = ",".join(f"c{axis}" for axis in range(1, observed.ndim))
    blank = pt.zeros([graph.dim_lengths[dim] for dim in dims[1:]])  # gives PyMC the shape of a draw
    variable = pm.CustomDist(
        name,
        *(*reads.values(), *data, blank),
        logp=lambda value, *inputs: logp(value, *unpadded(inputs)),
        random=lambda *inputs, rng, size: random(*unpadded(inputs), rng),
        signature="".join(f"({','.join(core)})," for core in cores) + f"({outer})->({outer})",
        class_name=model.kind.title().replace("_", ""),
        observed=observed,
        dims=dims,
    )
    type(variable.owner.op).origin = Origin(model, tuple(reads))


def prefix_of(variable: Tensor) -> str:
    """What its sub-model puts before a name."""
    return "".join(str(variable.name).rpartition("::")[:2])


def set_inputs(observed: Tensor, graph: Graph, inputs: Inputs) -> None:
    """Of the model with that ``observed`` variable. Nothing changes unless all can."""
    prefix, (unit, *_) = prefix_of(observed), inputs.coords
    if graph.named_vars_to_dims[observed.name][0] != unit:
        had = "without" if unit == "group" else "with"
        raise ValueError(f"The graph was made {had} groups, and new rows must be too.")
    if graph.rvs_to_values[observed] is not graph[f"{observed.name}_observed"]:
        raise ValueError(
            f"pm.observe has fixed the values of {observed.name!r}. Use set_data in its place, on "
            "the graph as it was before."
        )
    for dim, labels in inputs.coords.items():
        graph.set_dim(dim, len(labels), labels)
    pm.set_data({prefix + name: values for name, (_, values) in inputs.arrays.items()}, graph)
