"""``read_table`` gives the table that was saved, however it was saved, or names the doubt."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import bayes_models as bm

TABLE = bm.datasets.load_penguins().dropna()[::9].reset_index(drop=True)
TABLE = TABLE[["species", "bill_length_mm", "body_mass_g"]].assign(
    price=np.linspace(812.25, 2918.39, len(TABLE)).round(2),
    seen=pd.date_range("2021-03-04", periods=len(TABLE), freq="5D"),
)
CLEAN = TABLE.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
ANSWERS = bm.datasets.load_carcinoma().replace({1: "no", 2: "yes"})


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return bm.read_table(tmp_path / "a.csv", **options)

    return read


def same(found, expected=TABLE):
    assert_frame_equal(found, expected, check_dtype=False)


def spelt(thousands, decimal, table=TABLE):
    marks = str.maketrans({",": thousands, ".": decimal})
    formats = {"bill_length_mm": "{:,.1f}", "body_mass_g": "{:,.0f}", "price": "{:,.2f}"}
    text = {name: table[name].map(a.format).str.translate(marks) for name, a in formats.items()}
    return table.assign(**text)


SAVED = {
    "title": "Penguins, by island\n\n\n" + CLEAN,
    "padded title": "Penguins,,,,\n,,,,\nExported:,2024-05-06,,,\n" + CLEAN,
    "comments": "# a; b; c\n# units: mm, g\n" + CLEAN,
    "groups of columns": "Bird,Size,Size,Sale,Sale\n" + CLEAN,
    "sparse groups": "Bird,Size,,Sale,\n" + CLEAN,
    "Excel's hint": "\ufeffsep=;\r\n" + TABLE.to_csv(index=False, sep=";", decimal=","),
    "BOM and quote": "\ufeff" + TABLE.to_csv(index=False, quoting=1),
    "old Mac": CLEAN.replace("\n", "\r"),
    "spaces": TABLE.to_csv(index=False, sep=" "),
    "fence": f"```csv\n{CLEAN}```",
    "footnote": CLEAN + "\nSource: Palmer Station, Antarctica\n",
    "padded footnote": CLEAN + ",,,,\nAll birds were adults at the time,,,,\n",
    "joined": CLEAN.replace("\nGentoo", f"\n{HEADER}\nGentoo", 1),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "2,918.39": spelt(",", ".").to_csv(index=False),
    "2.918,39": spelt(".", ",").to_csv(index=False, sep=";"),
    "2 918,39": spelt(" ", ",").to_csv(index=False, sep=";"),
    "narrow space": spelt("\u202f", ",").to_csv(index=False, sep="\t"),
    "2'918.39": spelt("\u2019", ".").to_csv(index=False, sep=";"),
    "full width": CLEAN.replace("812.25", "\uff18\uff11\uff12.25"),
    **{
        form: TABLE.to_csv(index=False, date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y")
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_is_the_clean_table(read, name):
    same(read(SAVED[name]))


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_conventions_is_the_clean_table(read, seed):
    rng = np.random.default_rng(seed)
    marks = [(",", "."), (".", ","), (" ", ","), ("", ",")][rng.integers(4)]
    table = TABLE.sample(frac=1, axis=1, random_state=seed)
    table["price"] = table["price"].mask(rng.random(len(table)) < 0.2) * rng.choice([-1, 1000])
    text = spelt(*marks, table).to_csv(index=False, sep=rng.choice([";", "\t", "|"]))
    same(read(rng.choice(["", "Birds\n", "Birds, 2021\n\n"]) + text), table)


def test_names_lose_a_line_break_and_rs_row_names_get_a_column(read):
    same(
        read(CLEAN.replace("body_mass_g", '"body\r\nmass"')),
        TABLE.rename(columns={"body_mass_g": "body mass"}),
    )
    same(read(TABLE.to_csv(index_label=False)).set_index("").reset_index(drop=True))


@pytest.mark.parametrize("width", [2, 7])
def test_a_title_is_found_above_words_too(read, width):
    answers = ANSWERS.iloc[:, :width]
    same(read("Slides, rated\n\n" + answers.to_csv(index=False)), answers)


def test_totals_and_units_are_left_out_aloud(read):
    sums = ",".join(map(str, TABLE.select_dtypes("number").sum().round(2)))
    with pytest.warns(bm.ModelWarning, match="totals"):
        same(read(f"{CLEAN}Total,{sums},\n"))
    with pytest.warns(bm.ModelWarning, match="unit 'mm'"):
        same(
            read(
                TABLE.assign(bill_length_mm=TABLE["bill_length_mm"].map("{} mm".format)).to_csv(
                    index=False
                )
            )
        )


UNDER = HEADER + "\n{}\n" + BODY
QUESTIONS = "Which?,How long?,Mass?,Cost?,When?\n{a},{b},{c},{d},{e}"
DOUBTS = [
    (UNDER.format(",mm,g,$,"), r"row 2 \('mm'", {"skip_under_header": 1}),
    ("Birds\n\n" + UNDER.format(QUESTIONS), "row 4", {"skip_under_header": 2}),
    (CLEAN + "Mean,44,4200,1800,\n", "'Mean'", {"skip_footer": 1}),
    (CLEAN.replace("\nGentoo,", "\nGentoo,,", 1), "line 19 has 6 cells", None),
    (CLEAN[:-20], "line 38 has", None),
    (CLEAN.replace("bill_length_mm", ""), "column 2 has no name", None),
    ("Birds\n" + BODY, "row 2 looks like data.*skip_rows=1", None),
    ("\n".join(f"p{n},{a}" for n, a in enumerate(BODY.split())), "row 1 looks like data", None),
    ('a,b\n"1,200",x\n"2,500",y\n', "'1,200'.*decimal", None),
    ('a,b\n"1,2",1.234\n"2,3",5.678\n', "'1.234'.*decimal", None),
]  # fmt: skip


@pytest.mark.parametrize(("text", "message", "options"), DOUBTS, ids=range(len(DOUBTS)))
def test_a_doubt_is_named_and_its_option_settles_it(read, text, message, options):
    with pytest.raises(ValueError, match=message):
        read(text)
    if options:
        same(read(text, **options))


def test_options_settle_numbers_and_dates(read):
    text = 'a,b\n"1,200",03/04/2021\n"2,500",05/04/2021\n'
    assert list(read(text, decimal=".")["a"]) == [1200, 2500]
    assert list(read(text, decimal=",")["a"]) == [1.2, 2.5]
    assert read(text, decimal=".")["b"][0] == "03/04/2021"
    assert read(text, decimal=".", dates="dmy")["b"][0] == pd.Timestamp("2021-04-03")
    assert read(text, decimal=".", dates="mdy")["b"][0] == pd.Timestamp("2021-03-04")


def test_codes_stay_as_written(read):
    cells = {"zip": ["01234", "12345"], "long": ["12345678901234567890", "12345678901234567891"]}
    cells |= {"room": ["5a", "6a"], "part": ["1.2.10", "1.3.11"], "power": ["10²", "10³"]}
    assert read(pd.DataFrame(cells).to_csv(index=False)).to_dict("list") == cells


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
        book.sheets[name]["A1"] = "A title"
    return path


def test_a_workbook_gives_its_table_or_names_its_sheets(tmp_path):
    notes = pd.DataFrame({"Notes": ["Collected in 2021", "By boat"]})
    same(bm.read_table(workbook(tmp_path / "a.XLSX", notes=notes, birds=TABLE)))
    with pytest.raises(ValueError, match=r"'first', 'second' with sheet"):
        bm.read_table(path := workbook(tmp_path / "b.xlsx", first=TABLE[:20], second=TABLE))
    same(bm.read_table(path, sheet="Second"))
    with pytest.raises(ValueError, match="sep does not apply"):
        bm.read_table(path, sep=";")


def test_a_number_that_a_sheet_stores_is_never_respelt(tmp_path):
    table = pd.DataFrame({"stored": [1.234, 5.678, 9.125], "mixed": ["1,5", 2.125, "1.200"]})
    found = bm.read_table(workbook(tmp_path / "a.xlsx", data=table))
    same(found, table.assign(mixed=[1.5, 2.125, 1200]))


CODED = pd.DataFrame(
    {"often": [3.0, 1, 9, 2, 1], "trust": [1.0, 4, 5, 98, 2], "age": [31.0, 89, 18.5, -1, 40]}
)
LABELS = {"often": {1: "never", 2: "at times", 3: "always", 9: "refused"}}
LABELS |= {"trust": {1: "none", 5: "full", 98: "unsure"}, "age": {-1: "not asked"}}


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_labels_are_ordered_categories_and_declared_codes_are_missing(tmp_path, ending):
    if ending == "sav":
        missing = {"often": [9], "trust": [{"lo": 90, "hi": 99}], "age": [-1]}
        write, table, options = pyreadstat.write_sav, CODED, {"missing_ranges": missing}
        options["variable_value_labels"] = LABELS
    else:
        own = {9: "a", 98: "b", -1: "c"}
        write, table = pyreadstat.write_dta, CODED.astype(object).replace(own)
        labels = {
            name: {own.get(a, a): b for a, b in each.items()} for name, each in LABELS.items()
        }
        options = {"missing_user_values": {name: ["a", "b", "c"] for name in CODED}}
        options["variable_value_labels"] = labels
    write(table, path := tmp_path / f"a.{ending}", **options)
    expected = CODED.mask(CODED.isin([9, 98, -1]))
    same(bm.read_table(path, labels=False), expected)
    often = pd.Categorical.from_codes([2, 0, -1, 1, 0], ["never", "at times", "always"], True)
    trust = pd.Categorical.from_codes([0, 2, 3, -1, 1], ["none", "2", "4", "full"], True)
    same(bm.read_table(path), expected.assign(often=often, trust=trust))


def test_undeclared_codes_are_named_and_can_be_declared(tmp_path):
    pyreadstat.write_sav(CODED, path := tmp_path / "a.sav", variable_value_labels=LABELS)
    with pytest.warns(bm.ModelWarning, match="-1 = not asked"):
        bm.read_table(path)
    found = bm.read_table(path, na=[-1, "Refused"])
    assert list(found["often"].cat.categories) == ["never", "at times", "always"]
    assert found.isna().sum().to_dict() == {"often": 1, "trust": 0, "age": 1}


def test_a_folder_of_parquet_files_is_one_table(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "birds").mkdir()
    TABLE[:20].to_parquet(tmp_path / "birds/0.parquet", index=False)
    TABLE[20:].to_parquet(tmp_path / "birds/1.parquet", index=False)
    same(bm.read_table("~/birds"))


def test_a_title_over_a_single_column_of_words_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("My study\n\nanswer\nyes\nno\nyes\n")
    with pytest.raises(ValueError, match=r"row 1 may be a title.*skip_rows=2"):
        bm.read_table(path)
    assert bm.read_table(path, skip_rows=2)["answer"].tolist() == ["yes", "no", "yes"]
