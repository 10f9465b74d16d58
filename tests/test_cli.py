import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_models as bm
from bayes_models.cli import main

TONE = bm.datasets.load_tone()
CLEAN = TONE.to_csv(index=False)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return main(command.split()), *capsys.readouterr()

    return run


FIT_TONE = "fit regression data.csv --target tuned --seed 0"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TONE.to_csv(index=False, sep=";", decimal=","), ""),
        (TONE.to_csv(index=False, sep="\t"), ""),
        (TONE.to_csv(index=False, quoting=1), ""),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
        ("\n\n" + CLEAN.replace("\n1.4,", "\n\n,\n  \n1.4,") + ",\n\n", ""),
        (CLEAN.replace(",", " , ").replace("\n", ",\n"), ""),
        ("Tone trials\n\n" + CLEAN, "--skip-rows 1"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (TONE.rename_axis("id").to_csv(), "--exclude ID"),
    ],
    ids=range(9),
)
def test_files_as_people_save_them_give_the_clean_result(run, content, options):
    assert run(f"{FIT_TONE} {options}", data=content) == run(FIT_TONE, data=CLEAN)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Tone trials\n" + CLEAN, "", "--skip-rows"),
        ("Tone trials,\n" + CLEAN, "", "--skip-rows"),
        (CLEAN.split("\n", 1)[1], "", "--header"),
        (CLEAN.encode("utf-16"), "", "--encoding"),
        (TONE.to_csv(), "", "looks like an ID"),
        (
            TONE.assign(who=[f"s{n}" for n in range(150)]).to_csv(index=False),
            "",
            "'who' looks like an ID",
        ),
        ("a\ttuned\n1,234\t1\n2,500\t2\n", "", "--decimal"),
        (CLEAN.replace("1.461", "n/a"), "", "'tuned' holds a missing value"),
        (CLEAN, "--weight w", "--weight names 'w'"),
        (CLEAN, "--binarize 1", "does not apply"),
        (CLEAN, "--save data.csv", "overwritten"),
        (CLEAN, "--report nowhere/a.html", "folder does not exist"),
        ("", "", "no rows"),
        ("a;tuned\n850;85.5\n1,200;120.25\n", "", "'1,200'.*--decimal"),
        ("a;tuned\n850;85\n1.200;120\n", "", "'1.200'.*--decimal"),
        (CLEAN, "--weight tuned", "two roles"),
    ],
    ids=range(16),
)
def test_errors_are_one_line_with_status_2(run, content, options, message):
    status, out, err = run(f"{FIT_TONE} {options}", data=content)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert re.search(message, err)


def test_fit_predict_and_report(run, carcinoma, tmp_path):
    holed = carcinoma.astype(object)
    holed.iloc[[0, 1, 2], 0] = ["NA", -99, ""]
    table = holed.assign(name=["=cmd()", "007", *map("n{}".format, range(116))]).to_csv(index=False)
    status, out, _ = run(
        "fit bernoulli data.csv -k 1-4 --exclude name --na=-99 --seed 0 --save fit.nc", data=table
    )
    assert (status, "Best by bic: n_components=3" in out) == (0, True)

    _, out, _ = run("predict fit.nc data.csv --na=-99")
    predicted = pd.read_csv(io.StringIO(out))
    assert list(predicted["name"][:2]) == ["'=cmd()", "007"]
    expected = bm.load(tmp_path / "fit.nc").predict_proba(
        carcinoma.assign(A=carcinoma["A"].mask(np.arange(118) < 3))
    )
    assert_allclose(predicted.filter(like="probability"), expected)
    assert run("predict fit.nc data.csv --na=-99 --impute -o filled.csv")[0] == 0
    assert pd.read_csv(tmp_path / "filled.csv")["A"].isin([1, 2]).all()
    assert run("report fit.nc")[0] == 0
    assert "3 classes" in (tmp_path / "fit.html").read_text()


@pytest.mark.parametrize(
    ("command", "column"),
    [
        ("categorical data.parquet --covariates GPA --posterior", "class"),
        ("experts data.parquet --target GPA --gate fraud -k 1", "upper"),
        ("regression data.parquet --target FRAUD --groups GPA -k 1", "line_0"),
        ("bpca data.parquet --weight GPA", "log_density"),
    ],
)
def test_every_kind_of_model_runs_from_parquet(run, command, column, tmp_path):
    bm.datasets.load_cheating().dropna().to_parquet(tmp_path / "data.parquet")
    assert run(f"fit {command} --seed 0 --save fit.nc")[0] == 0
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc data.parquet")[1]))
    assert predicted[column].notna().sum() == 315


def test_help_imports_no_scientific_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bayes_models", "--help"],
        capture_output=True,
        text=True,
    )
    assert "predict" in done.stdout
    assert "numpy" not in done.stderr


def test_cells_are_not_reinterpreted(run, carcinoma):
    signs = carcinoma.replace({1: "-", 2: "+"}).to_csv(index=False)
    fit = "fit bernoulli data.csv --seed 0"
    assert run(fit, data=signs) == run(fit, data=carcinoma.to_csv(index=False))

    subjects = TONE.assign(who=np.resize(["1.1", "1.10", "2"], 150)).to_csv(index=False)
    assert "3 observations" in run(f"{FIT_TONE} -k 1 --groups who --save fit.nc", data=subjects)[1]
    new = "code;stretchratio;tuned\n12345678901234567;1,5;\n-1.10;2;2\nNA;1.000,5;\n"
    predicted = pd.read_csv(
        io.StringIO(run("predict fit.nc new.csv", new=new)[1]), dtype={"code": str}, na_filter=False
    )
    assert list(predicted["code"]) == ["12345678901234567", "-1.10", "NA"]
    assert_allclose(
        predicted["mean"],
        np.polyval(np.polyfit(*TONE.to_numpy().T, 1), [1.5, 2, 1000.5]),
        rtol=0.01,
    )
