"""Interrupts, full disks, caps, damage, and libraries that have moved."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayes_models as bm
from bayes_models.inputs.blocks import in_threads
from bayes_models.posterior import native_density
from bayes_models.support import memory, rehearsal

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals"),
]
TESTS = Path(__file__).parent
FIT = """
import os, resource, signal, threading, time
import bayes_models as bm
X = bm.datasets.load_carcinoma()
model = bm.BernoulliMixture(2, random_state=0, progressbar=False).fit(X)
"""


def python(folder, *arguments, **environment):
    command, settings = [sys.executable, *map(str, arguments)], os.environ | environment
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=folder, env=settings, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


def test_ctrl_c_stops_the_chains(tmp_path):
    script = """
import nutpie
def interrupted(*given, sample=nutpie.sample, **options):
    running.append(sample(*given, **options))
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    return running[0]
running, nutpie.sample = [], interrupted
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    model.sample_posterior(tune=200_000, chains=2)
except KeyboardInterrupt:
    used = time.process_time()
    time.sleep(0.3)
    print(time.process_time() - used)
"""
    (seconds_of_work,) = python(tmp_path, "-c", FIT + script)
    assert float(seconds_of_work) < 0.1


def test_no_thread_works_on_after_an_error():
    working, begun = set(), threading.Event()

    def fail():
        begun.wait()
        raise KeyError

    def work():
        working.add(threading.get_ident())
        begun.set()
        time.sleep(0.05)
        working.remove(threading.get_ident())

    with pytest.raises(KeyError):
        list(in_threads([fail, *[work] * 50], 2))
    assert not working


def test_a_write_that_fails_part_way_leaves_the_old_file(tmp_path):
    script = """
for write in model.save, model.report:
    write("old")
    before, limit = open("old", "rb").read(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limit[1]))
    try:
        write("old")
    except OSError as error:
        print(error.filename, open("old", "rb").read() == before, *os.listdir())
    resource.setrlimit(resource.RLIMIT_FSIZE, limit)
"""
    assert python(tmp_path, "-c", FIT + script) == ["old", "True", "old"] * 2


def test_all_works_with_nowhere_to_cache(tmp_path):
    """No folder can be made under a file, even by root."""
    (tmp_path / "file").touch()
    script = """
from bayes_models.numerics.disk_cache import CAN_CACHE
post = model.sample_posterior()
print(CAN_CACHE, post.diagnose().ok, *model.to_pymc().point_logps())
"""
    nowhere = {
        "HOME": str(tmp_path / "file/home"),
        "XDG_CACHE_HOME": str(tmp_path / "file"),
        "PYTENSOR_FLAGS": "",
    }
    not_in_the_package = """
from numba.core.caching import CacheImpl, InTreeCacheLocator
CacheImpl._locator_classes.remove(InTreeCacheLocator)
"""
    found = python(tmp_path, "-c", not_in_the_package + FIT + script, NUMBA_CACHE_DIR="", **nowhere)
    assert found == ["False", "True", "weights", "means", "X"]


def test_ulimit_lowers_the_limit(tmp_path):
    script = """
import psutil
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    model.sample(10**7)
except ValueError as error:
    print(error)
"""
    assert "limit of 0.5 GB" in " ".join(python(tmp_path, "-c", FIT + script))


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "200000000"}),
        ("7:memory:/docker/1f", {"memory/memory.limit_in_bytes": "200000000"}),
    ],
)
def test_a_containers_cap_refuses_many_dummies(line, files, tmp_path, monkeypatch):
    for name, text in {"own": f"3:cpu:/\n{line}", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_group_caps", memory._group_caps.__wrapped__)
    X = pd.DataFrame({f"c{n}": [f"level {a}" for a in range(41)] for n in range(30)})
    with pytest.raises(ValueError, match=r"1,200 terms .*limit of 0\.1 GB"):
        bm.RegressionMixture(2).fit(X, np.arange(41))


def shifted(problem, as_struct=native_density.as_struct):
    return as_struct(
        problem._replace(center=problem.center + 1) if hasattr(problem, "center") else problem
    )


@pytest.mark.parametrize(
    ("name", "moved"),
    [
        ("CompiledPyMCModel", lambda renamed: None),
        ("as_struct", lambda problem: np.zeros(3, np.int64)),
        ("as_struct", shifted),
    ],
)
def test_moved_internals_give_the_graphs_draws(name, moved, monkeypatch):
    X = bm.datasets.load_carcinoma()[["A"]]
    monkeypatch.setattr(native_density, name, moved)
    model = bm.BernoulliMixture(1, prior={"means": 1.0}, random_state=0, progressbar=False)
    with pytest.warns(bm.ModelWarning, match="samples the graph"):
        means = model.sample_posterior(X, chains=2).idata["posterior"]["means"]
    assert float(means.mean()) == pytest.approx((1 + (X["A"] == 2).sum()) / 120, abs=0.01)


def test_a_file_on_which_hdf5_hangs_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(rehearsal, "_SECONDS", 0.5)
    content = bytearray((TESTS / "saved/v1/experts.fit.nc").read_bytes())
    first_object = content.index(b"GCOL") + 16
    content[first_object : first_object + 16] = bytes(16)
    (tmp_path / "fit.nc").write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        bm.load(tmp_path / "fit.nc")


def test_a_file_on_which_readstat_crashes_is_refused(tmp_path, monkeypatch):
    pyreadstat.write_sav(bm.datasets.load_tone(), tmp_path / "a.sav")
    (tmp_path / "pyreadstat.py").write_text("import os\nread_sav = lambda *a, **b: os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="cannot be read as SPSS"):
        bm.read_table(tmp_path / "a.sav")


def test_damaged_tables_give_a_result_or_one_line(tmp_path):
    assert python(tmp_path, TESTS / "fuzzing.py", tmp_path, 150, 0, "csv", "xlsx", "parquet") == []


def test_damaged_files_for_c_libraries_give_a_result_or_one_line(tmp_path):
    assert python(tmp_path, TESTS / "fuzzing.py", tmp_path, 5, 0, "sav", "dta", "nc", "old") == []
