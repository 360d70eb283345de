import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cxrfair.core import tables
from cxrfair.core.errors import UserError
from cxrfair.core.files import csv_text
from cxrfair.core.tables import column, optional_column, read_table

CLEAN = "id,age,place\n007,58.5,Zürich\n010,61,Köln\n"
ROWS = [["007", "58.5", "Zürich"], ["010", "61", "Köln"]]


def write(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN.replace("\n", ",,\n").replace(",,", "", 1),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        "Export of 3 May\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Export;;\n;;\n" + CLEAN.replace(",", ";"),
        '\ufeff"id","age","place"\n"007","58.5","Zürich"\n"010","61","Köln"\n',
    ],
)
def test_text_as_people_save_it(tmp_path, content):
    table = read_table(write(tmp_path, content))
    assert (table.columns.tolist(), table.to_numpy().tolist()) == (["id", "age", "place"], ROWS)


def test_gzip_excel_and_parquet(tmp_path):
    frame = pd.DataFrame({"id": ["007", "010"], "age": [58.5, 61], "place": ["Zürich", "Köln"]})
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Cover", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    write(tmp_path, gzip.compress(CLEAN.encode(), mtime=0), "t.csv.gz")
    for name, first_row in {"t.parquet": 1, "t.xlsx": 4, "t.csv.gz": 2}.items():
        table = read_table(tmp_path / name)
        assert (table.to_numpy().tolist(), table.index[0]) == (ROWS, first_row)
    with pytest.raises(UserError, match="Did you mean 'Data'"):
        read_table(tmp_path / "t.xlsx", sheet="Dta")


def test_rows_keep_the_numbers_that_a_spreadsheet_shows(tmp_path):
    table = read_table(write(tmp_path, 'Title\na,b,c\n1,"two\nlines",3\n\n4,5\n6,7,8\n'))
    assert table["a"].to_dict() == {3: "1", 5: "4", 6: "6"}
    assert table["c"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("seed", range(5))
def test_whole_reports_in_cells_do_not_hide_the_separator(tmp_path, seed):
    rng = np.random.default_rng(seed)
    words = ["lung", "stable,", "effusion;", "\n", "\t", "patient's", '"tube"', "2|3"]
    reports = [" ".join([*rng.choice(words, 400), "END"]).strip() for _ in range(9)]
    pd.DataFrame({"id": "1", "report": reports, "age": "5"}).to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv")["report"].tolist() == reports


def test_a_foreign_letter_far_into_the_file(tmp_path):
    content = "id,place\n" + "1,Bern\n" * 200_000 + "2,Köln\n"
    assert read_table(write(tmp_path, content.encode("cp1252")))["place"].iloc[-1] == "Köln"


def test_columns_are_found_in_any_case_and_spacing(tmp_path):
    path = write(tmp_path, "Made by,me,today\nPatient ID,Age,Notes\n1,2,3\n")
    table = read_table(path, ["patient_id", "age", "sex"])
    assert table.columns.tolist() == ["Patient ID", "Age"]
    assert column(table, "patient_id").tolist() == ["1"]
    assert optional_column(table, "sex") is None
    with pytest.raises(UserError, match=r"table\.csv.*Did you mean 'Notes'"):
        column(table, "note")
    with pytest.raises(UserError, match="2 columns 'a'"):
        column(read_table(write(tmp_path, "a,b,a\n1,2,3\n")), "a")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n1,2\n3,4,5\n6,7\n", "row 3: 3 cells under a header of 2"),
        ("t.csv", "a,b,c\n1,2,3\n4,5", "row 3: .*cut short"),
        ("t.csv", 'a,b\n1,"open\n3,4\n5,6\n', "row 2: .*quote"),
        ("t.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:30], "download it again"),
        ("t.csv.gz", "<html>Log in</html>", "download it again"),
        ("t.xlsx", CLEAN, "Cannot read"),
        ("t.parquet", CLEAN, "Cannot read"),
    ],
)
def test_broken_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_table(write(tmp_path, content, name))


def test_an_oversized_table_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(UserError, match="Parquet"):
        read_table(write(tmp_path, gzip.compress(b"a,b\n" * 1000), "t.csv.gz"))


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    notes=st.lists(st.text('ab1é ,;"\n', max_size=8).map("x{}x".format), min_size=3, max_size=8),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_what_pandas_writes_is_read_back(tmp_path, notes, delimiter, encoding):
    frame = pd.DataFrame({"id": "01", "note": notes, "score": "0,5"})
    frame.to_csv(tmp_path / "t.csv", sep=delimiter, encoding=encoding, index=False)
    assert read_table(tmp_path / "t.csv").to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("text", ["−1.0", "€0", "Müller", "≥90", "–", "5 µm", "é"])
@pytest.mark.parametrize("rows", [1, 30, 3000])
def test_one_unusual_character_does_not_turn_utf_8_into_another_encoding(tmp_path, text, rows):
    content = "id,No Finding,note\n" + "0001/0.png,0.0,Private Insurance\n" * rows + f"2,{text},\n"
    assert read_table(write(tmp_path, content))["No Finding"].iloc[-1] == text


def test_no_header_or_cell_of_a_written_csv_is_a_formula():
    assert csv_text(pd.DataFrame({"=1+1_score": ["@x"], "n": [-1]})) == "'=1+1_score,n\n'@x,-1\n"
    mixed = pd.DataFrame({"a": [-1, "=2"], "b": pd.Categorical(["-x", None])})
    assert csv_text(mixed) == "a,b\n-1,'-x\n'=2,\n"
