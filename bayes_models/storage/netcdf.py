"""A tree of arrays to a netCDF file and back, without letting HDF5 take the process down."""

import io
import zlib
from pathlib import Path

import xarray as xr

from bayes_models.support.aliases import FilePath
from bayes_models.support.atomic_files import write_whole
from bayes_models.support.memory import require_memory
from bayes_models.support.rehearsal import rehearse

_SEAL_BYTES = 4
# Text lies in heaps that have no checksum, and it is in those that HDF5 loses its way.
_READ_ALL_TEXT = """
def visit(name, node):
    dict(node.attrs)
    if isinstance(node, h5py.Dataset) and node.dtype.hasobject:
        node[()]
try:
    with h5py.File(path, locking=False) as file:
        visit("", file)
        file.visititems(visit)
except Exception:
    sys.exit(2)
"""


def write_tree(path: FilePath, tree: xr.DataTree) -> None:
    """In memory first, since HDF5 crashes if a write to disk fails."""
    content = tree.to_netcdf(engine="h5netcdf")
    write_whole(path, content, _seal(memoryview(content)))


def _seal(content: memoryview) -> bytes:
    """It follows the netCDF data, where no other reader looks, and spares a rehearsal."""
    return zlib.crc32(content).to_bytes(_SEAL_BYTES, "little")


def read_tree(path: Path) -> xr.DataTree:
    what, way_out = f"Opening {path.name}", "Open it on a larger machine."
    require_memory(path.stat().st_size / 4, what, way_out)
    content = path.read_bytes()
    try:
        if content[-_SEAL_BYTES:] != _seal(memoryview(content)[:-_SEAL_BYTES]):
            rehearse("h5py", _READ_ALL_TEXT, path)
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf", phony_dims="sort") as tree:
            require_memory(tree.nbytes / 8, what, way_out)
            return tree.load()
    except Exception as error:  # damage shows as an error of nearly any kind
        cause = "it is truncated, damaged or not a netCDF file"
        raise ValueError(f"{path.name} is not a saved fit: {cause}.") from error
