# conda-forge supplies Python; PyMC 6 and the rest come through pip. Run from this folder.
name: bayes-models
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .[dask]
      - ipykernel
      - polars
      - pytest
      - pytest-xdist
