"""Run the notebooks with real sampling, and fail on any error or warning.

    python notebooks/execute.py [--write] [NOTEBOOK ...]

``--write`` stores the new outputs in place.
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

paths = [Path(word) for word in sys.argv[1:] if word != "--write"]
for path in paths or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=900, record_timing=False).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    if noise := [output.text for output in outputs if output.get("name") == "stderr"]:
        sys.exit(f"{path.name} printed a warning:\n{noise[0]}")
    if "--write" in sys.argv:
        nbformat.write(notebook, path)
    print(f"{path.name}: ok")
