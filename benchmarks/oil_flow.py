"""PRML figure 12.11: how close the 2-D projection stays with 30% of the cells removed.

    python benchmarks/oil_flow.py oil_flow.csv

The table (Bishop and James 1993) is not bundled. Its twelve measurements come first.
"""

import sys

import numpy as np
import pandas as pd
from scipy.spatial import procrustes

import bayes_models as bm

X = pd.read_csv(sys.argv[1]).to_numpy()[:, :12]
complete = bm.ProbabilisticPCA(2).fit_transform(X)
correlations = []
for seed in range(20):
    holed = np.where(np.random.default_rng(seed).random(X.shape) < 0.3, np.nan, X)
    disparity = procrustes(complete, bm.ProbabilisticPCA(2).fit_transform(holed))[2]
    correlations.append(np.sqrt(1 - disparity))
print(
    f"Procrustes correlation: median {np.median(correlations):.3f}, least {min(correlations):.3f}"
)
