"""Names for types. An alias is evaluated lazily, so naming one imports no heavy library."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import arviz
    import matplotlib.axes
    import matplotlib.figure
    import numpy
    import pymc
    import pytensor.tensor
    import xarray

type FilePath = str | PathLike[str]
type Rng = numpy.random.Generator
type Figure = matplotlib.figure.Figure
type Axes = matplotlib.axes.Axes
type Graph = pymc.Model
type Tensor = pytensor.tensor.TensorVariable
type DataTree = xarray.DataTree
type Dataset = xarray.Dataset
type LOO = arviz.ELPDDataLOO
