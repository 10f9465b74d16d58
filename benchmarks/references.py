"""Record the best of 2,000 plain EM starts on each real table. It takes about half an hour."""

import json
from pathlib import Path

import plain_em
from tables import DEVELOPMENT, HELD_OUT

SIZES = range(3, 7)
N_STARTS = 2000
PATH = Path(__file__).with_name("references.json")


def cases():
    """Lines have no ``"map"`` case: their default priors depend on the fit."""
    for method in "ml", "map":
        for name, load in (HELD_OUT | DEVELOPMENT).items():
            data = load()
            if method == "ml" or "y" not in data:
                yield from ((name, data, size, method) for size in SIZES)


def recorded():
    return json.loads(PATH.read_text()) if PATH.exists() else {}


if __name__ == "__main__":
    known = recorded()
    for name, data, size, method in cases():
        if (key := f"{name}, K={size}, {method}") in known:
            continue
        if "y" in data:
            reached = plain_em.lines(**data, size=size, n_starts=N_STARTS)
        else:
            reached = plain_em.classes(
                **data, size=size, n_starts=N_STARTS, with_prior=method == "map"
            )
        best = reached.max()
        known[key] = {"best": round(best, 4), "share": (reached > best - 0.01).mean()}
        PATH.write_text(json.dumps(known, indent=1) + "\n")
