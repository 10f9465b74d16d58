import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from cases import GAMMA, mixed
from numpy.testing import assert_allclose

import bayes_models as bm
from bayes_models.cli import columns, main
from bayes_models.cli.families import read_family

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
        ("Tone trials\n" + CLEAN, ""),
        (CLEAN + "1.5,n/a\n", ""),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (TONE.rename_axis("id").to_csv(), "--exclude ID"),
    ],
    ids=range(11),
)
def test_files_as_people_save_them_give_the_clean_result(run, content, options):
    assert run(f"{FIT_TONE} {options}", data=content) == run(FIT_TONE, data=CLEAN)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("\n", "\nratio,octaves\n", 1), "", "row 2 .*--skip-under-header 1"),
        (CLEAN, "-k 1-1000000000", "more than 1000 sizes"),
        (CLEAN.split("\n", 1)[1], "", "--header"),
        (CLEAN.encode("utf-16"), "", "--encoding"),
        (TONE.to_csv(), "", "looks like an ID"),
        (
            TONE.assign(who=[f"s{n}" for n in range(150)]).to_csv(index=False),
            "",
            "'who' looks like an ID",
        ),
        ("a\ttuned\n1,234\t1\n2,500\t2\n", "", "--decimal"),
        (CLEAN + "n/a,2\n", "", "1 of 151 rows .*'stretchratio'.*--missing drop"),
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


def test_what_predict_writes_is_read_back_as_it_was(run, carcinoma):
    signs = carcinoma.replace({1: "-", 2: "+"}).rename(columns={"A": "=A"})
    signs.iloc[0, 0] = None
    run("fit bernoulli data.csv --seed 0 --save fit.nc", data=signs.to_csv(index=False))
    _, filled, _ = run("predict fit.nc data.csv --impute")
    assert filled.startswith("'=A,B")
    assert "'+" in filled
    assert run("predict fit.nc new.csv --impute", new=filled)[1] == filled


@pytest.mark.parametrize("names", [range(7), range(1990, 2025, 5)])
def test_a_fit_to_numbered_columns_reads_their_file(run, carcinoma, names):
    X = carcinoma.set_axis(names, axis=1)
    (model := bm.BernoulliMixture(2, random_state=0).fit(X)).save("fit.nc")
    out = run("predict fit.nc data.csv", data=X.to_csv(index=False))[1]
    assert list(pd.read_csv(io.StringIO(out))["class"]) == list(model.predict(X))


def test_labelled_columns_are_levels_or_codes_as_the_model_needs(run):
    X = bm.datasets.load_cheating()
    labels = {name: {1: "never", 2: "at times"} for name in X.columns[:4]}
    pyreadstat.write_sav(X, "data.sav", variable_value_labels=labels)
    X.to_csv("data.csv", index=False)
    for fit in "ppca {} -k 1", "regression {} --target FRAUD --columns GPA -k 1 --missing drop":
        assert run(f"fit {fit.format('data.sav')}") == run(f"fit {fit.format('data.csv')}")
    fit = "fit categorical data.sav --covariates GPA --missing drop --save fit.nc"
    assert "at times" in run(fit)[1]
    assert "at times" not in run(f"{fit} --codes")[1]
    classes = pd.read_csv(io.StringIO(run("predict fit.nc data.sav --codes")[1]))["class"]
    assert list(classes.isna()) == list(X["GPA"].isna())


def test_output_is_whole_under_any_encoding_and_line_end(run, carcinoma, monkeypatch):
    table = carcinoma.rename(columns={"A": "Žofie 医"}).assign(who="Zoë 医").to_csv(index=False)
    run("fit bernoulli data.csv --exclude who --save fit.nc", data=table)
    written = []
    for command in "fit bernoulli data.csv --exclude who", "predict fit.nc data.csv":
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", newline="\r\n"))
        assert main(command.split()) == 0
        sys.stdout.flush()
        written.append(sys.stdout.buffer.getvalue())
    assert b"\\u017dofie" in written[0]
    assert written[1].decode().count("Zoë 医") == written[1].count(b"\r\n") - 1 == 118
    assert b"\r\r" not in written[1]


def test_matching_columns_takes_one_look_at_each(monkeypatch):
    looks, key = [], columns._key
    monkeypatch.setattr(columns, "_key", lambda name: looks.append(name) or key(name))
    names = [f"gene_{n}" for n in range(500)]
    wanted = [name.upper().replace("_", " ") for name in names]
    assert columns.find_columns(pd.DataFrame(columns=names), wanted, "The fit") == names
    assert len(looks) == 1000


def test_a_mixed_table_is_fitted_predicted_and_filled(run):
    table = mixed()[["height", "pain", "mood", "visits"]].mask(np.eye(160, 4, dtype=bool))
    content = table.to_csv(index=False, sep=";", decimal=",")
    assert "'pain', 'mood', 'visits' hold whole" in run("fit mixture d.csv", d=content)[2]
    run("fit mixture d.csv --family Pain,mood=ordinal,visits=Poisson --seed 0 --save fit.nc")
    family = {"pain": "ordinal", "mood": "ordinal", "visits": "poisson"}
    expected = bm.Mixture(family=family, random_state=0).fit(table)
    shares, filled = (
        pd.read_csv(io.StringIO(run(f"predict fit.nc d.csv {more}")[1]))
        for more in ("", "--impute")
    )
    assert_allclose(shares.filter(like="probability"), expected.predict_proba(table), atol=1e-4)
    assert_allclose(filled, expected.impute(table), rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        "--formula Deaths~Treatment --trials total",
        "--formula Deaths~Treatment+trials(Total)",
        "--target deaths --trials total",
    ],
)
def test_a_binomial_regression_with_a_shared_term(run, options):
    table = bm.datasets.load_betablocker()
    fit = "fit regression d.csv -k 3 --family binomial --groups center --shared Treatment"
    run(f"{fit} {options} --method ml --seed 0 --save fit.nc", d=table.to_csv(index=False))
    assert bm.load("fit.nc").log_likelihood_ == pytest.approx(-159.3605, abs=1e-4)
    new = table.drop(columns="Deaths").to_csv(index=False)
    found = pd.read_csv(io.StringIO(run("predict fit.nc new.csv", new=new)[1]))
    assert (found["mean"] / table["Total"]).between(0.07, 0.12).all()


def test_a_distribution_is_read_and_not_run():
    text = "wait=Gamma(alpha=HalfNormal(sigma=20), beta=Gamma(alpha=2, beta=1)),fish=poisson"
    assert read_family([text], mixed()) == {"wait": GAMMA, "fish": "poisson"}
    with pytest.raises(ValueError, match="cannot read"):
        read_family(["Gamma(alpha=open('made', 'w'))"], mixed())
