"""Damage valid files at random, and open them under a cap on memory and time.

    python tests/fuzzing.py FOLDER CASES [SEED [KIND ...]]

A case passes if it gives a result or a one-line ValueError, and a saved fit only if it is then the
same model. Each failure is printed, and its file is kept in FOLDER.
"""

import faulthandler
import io
import resource
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyreadstat

import bayes_models as bm

SECONDS, BYTES = 30, 3 * 2**30
PIECES = [
    b'"',
    b",",
    b";",
    b"\t",
    b"\n",
    b"\r",
    b"\0",
    b" ",
    b"\xef\xbb\xbf",
    b"sep=",
    b"1,234",
    b".",
]
PIECES += [b"Total", b"1e999", b"'+", b"31/02/2021", b"9" * 40, b"\xff", b"-", "٣²".encode(), b"#"]
OLD_FITS = sorted(Path(__file__).parent.glob("saved/*/*.nc"))


def samples(folder):
    table = bm.datasets.load_penguins()[::12].reset_index(drop=True)
    table["seen"] = pd.date_range("2021-03-04", periods=len(table), freq="5D")
    table.to_csv(folder / "a.csv", index=False)
    table[:3].to_csv(folder / "b.csv", index=False, sep=";", decimal=",", quoting=1)
    table.to_excel(folder / "a.xlsx", index=False)
    table.to_parquet(folder / "a.parquet")
    coded = table.assign(kind=np.resize([1.0, 2, 9], len(table)))
    labels = {"variable_value_labels": {"kind": {1: "one", 2: "two", 9: "refused"}}}
    pyreadstat.write_sav(coded, folder / "a.sav", missing_ranges={"kind": [9]}, **labels)
    pyreadstat.write_sav(coded, folder / "a.zsav", compress=True, **labels)
    pyreadstat.write_dta(coded, folder / "a.dta", **labels)
    bm.BernoulliMixture(2, random_state=0).fit(bm.datasets.load_values()).save(folder / "a.nc")
    found = {}
    for path in [*sorted(folder.glob("[ab].*")), *OLD_FITS]:
        found.setdefault("old" if path in OLD_FITS else path.suffix[1:], []).append(path)
    return found


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, size = rng.integers(len(content) + 1), rng.choice([1, 4, 40])
        match rng.integers(7):
            case 0 | 1:
                content[at : at + 1] = [
                    byte ^ 1 << rng.integers(8) for byte in content[at : at + 1]
                ]
            case 2:
                content[at : at + size] = bytes([rng.choice([255, 127, rng.integers(256)])] * size)
            case 3:
                content[at:at] = PIECES[rng.integers(len(PIECES))]
            case 4:
                del content[at : at + size]
            case 5:
                content[at : at + size] = bytes(size)
            case 6 if rng.random() < 0.3:
                del content[at:]
    return bytes(content)


def damaged_inside(content, rng):
    """A zip's checksums would stop nearly all other damage at the door."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            is_hit = rng.random() < (0.7 if "sheet1" in name else 0.1)
            new.writestr(name, damaged(old.read(name), rng) if is_hit else old.read(name))
    return out.getvalue()


def essence(path):
    fit = (loaded := bm.load(path))._fit
    arrays = [*fit.params, *fit.estimates.values(), *loaded._prediction_draws()[-1]]
    return repr(fit.model), repr(fit.outcome), [np.asarray(each).tolist() for each in arrays]


def fault(path, original):
    try:
        if path.suffix != ".nc":
            return None if len(bm.read_table(path)) else "an empty table"
        is_unchecked = b"bayes_models_sha256" not in original.read_bytes()  # format 1 has no sum
        return None if essence(path) == essence(original) or is_unchecked else "another model"
    except ValueError as error:
        is_clear = "\n" not in str(error) and path.name in str(error)
        return None if is_clear else f"an unclear error: {error!r}"
    except Exception as error:
        return repr(error)


def main(folder, n_cases, seed=0, *kinds):
    warnings.simplefilter("ignore")
    found, n_faults = samples(folder := Path(folder)), 0
    cap = psutil.Process().memory_info().vms + BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    faulthandler.enable()
    for kind in kinds or found:
        (bm.load if kind in ("nc", "old") else bm.read_table)(found[kind][0])  # sound at first
        for case in range(int(seed), int(seed) + int(n_cases)):
            rng = np.random.default_rng(case)
            original = found[kind][rng.integers(len(found[kind]))]
            damage = damaged_inside if kind == "xlsx" and case % 4 else damaged
            path = folder / f"{kind}-{case}{original.suffix}"
            path.write_bytes(damage(original.read_bytes(), rng))
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            if (what := fault(path, original)) is None:
                path.unlink()
            else:
                n_faults += 1
                print(path.name, what[:200], flush=True)
    return n_faults


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) > 0)
