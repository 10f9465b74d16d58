import re

import pandas as pd
import pytest
from cases import ONE_PER_FAMILY, binary, fitted, lines, low_rank

import bayes_models as bm

AWKWARD = [
    "<script>alert(1)</script>",
    r"cost $\frac{ in $",
    "_a & b",
    "価格",
    "x" * 200,
    "a/b,[0]",
]


def read(path):
    page = path.read_text("utf-8")
    assert path.stat().st_size < 5e6
    assert page.count("<figure>") == page.count("<figcaption>") >= 1
    assert not re.search(r'(src|href)="(?!data:)', page)
    return page


@pytest.mark.parametrize("name", ONE_PER_FAMILY)
def test_a_loaded_fit_rebuilds_its_report(name, tmp_path):
    fitted(name)[0].save(tmp_path / "fit.nc")
    bm.load(tmp_path / "fit.nc").report(tmp_path / "fit.html")
    assert re.search(r"EM converged.*<h2>Data.*random_state=0", read(tmp_path / "fit.html"), re.S)


@pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
@pytest.mark.parametrize(
    ("model", "X"),
    [
        (bm.BernoulliMixture(), binary()[0]),
        (bm.MixtureOfExperts(), low_rank(150, 6)),
        (bm.BayesianPCA(), 1e9 * low_rank(150, 6)),
    ],
)
@pytest.mark.slow
def test_column_names_stay_text(model, X, tmp_path):
    frame, y = pd.DataFrame(X, columns=AWKWARD), pd.Series(lines()[1], name="$y^$")
    post = model.fit(frame, y).sample_posterior(draws=100, random_state=0, progressbar=False)
    post.report(tmp_path / "post.html")
    post.save(tmp_path / "post.nc")
    page = read(tmp_path / "post.html")
    headings = [
        "Data",
        "Model and priors",
        "The fit",
        "EM",
        "EM against the posterior",
        "The sampler",
        "Predictive checks",
        "Leave-one-out",
        "To reproduce",
    ]
    if isinstance(model, bm.BernoulliMixture):
        headings.insert(4, "Profiles")
    if hasattr(model, "classification"):
        headings.insert(-5, "Classification")
    assert re.findall("<h2>(.*?)</h2>", page) == headings
    for html in page, model._repr_html_(), bm.load(tmp_path / "post.nc")._repr_html_():
        assert "<script>" not in html
    assert "&lt;script&gt;" in page


def test_images_are_drawn_as_tiles():
    model = bm.BernoulliMixture(10, n_init=1, random_state=0).fit(bm.datasets.load_digits()[0])
    assert [len(ax.images) for ax in model.plot().axes] == [1] * 10
