import pytest

from headrace.files.items import read_items
from headrace_schemas.errors import Refused

ITEMS = [{"name": "Ü\u2028😀", "note": "a, b\nc"}, {"name": "007", "note": ""}]
CLEAN = {
    "a.csv": 'name,note\nÜ\u2028😀,"a, b\nc"\n007,\n',
    "b.csv": 'name;note\nÜ\u2028😀;"a, b\nc"\n007;\n',
    "c.tsv": 'name\tnote\nÜ\u2028😀\t"a, b\nc"\n007\t\n',
    "d.CSV": 'name, note,,\n,,,\nÜ\u2028😀, "a, b\nc",,\n007,,,\n',
    "e.jsonl": '{"name": "Ü\u2028😀", "note": "a, b\\nc"}\n{"name": "007", "note": ""}\n',
    "f.json": '[{"name": "Ü\u2028😀", "note": "a, b\\nc"},\n{"name": "007", "note": ""}]\n',
}
SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: f"\n{text}  \n\n",
    "no last newline": lambda text: text.removesuffix("\n"),
}


def read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_items(path, **options)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", CLEAN)
def test_a_file_as_people_save_it_gives_the_same_items(tmp_path, name, saved):
    assert read(tmp_path, name, SAVED[saved](CLEAN[name])) == ITEMS


def test_options_settle_what_a_file_leaves_open(tmp_path):
    content = "a,b;c\né;2\n".encode("utf-16")
    assert read(tmp_path, "x.csv", content, encoding="utf-16", delimiter=";") == [
        {"a,b": "é", "c": "2"}
    ]


def test_a_spreadsheet_may_name_its_delimiter(tmp_path):
    assert read(tmp_path, "x.csv", "sep=;\r\na,b;c\r\n1;2\r\n") == [{"a,b": "1", "c": "2"}]


def test_a_row_that_only_looks_like_totals_or_units_can_be_taken(tmp_path):
    assert len(read(tmp_path, "x.csv", "a,b\nx,n/a\ny,1\nz,2\n")) == 3
    assert read(tmp_path, "x.csv", "a\nx\nTotal Recall\n")[1] == {"a": "Total Recall"}
    assert read(tmp_path, "x.csv", "a\nx\nTotal\n", every_row=True)[1] == {"a": "Total"}


def test_large_integers_are_exact(tmp_path):
    assert read(tmp_path, "x.json", "[9007199254740993]") == [9007199254740993]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.json", '[1,\n {"a": }]', "line 2, column 8 is not JSON"),
        ("x.json", "{}\n{}", "line 2.*--format jsonl"),
        ("x.json", '{"items": [1]}', "one array"),
        ("x.json", "[1, NaN]", "index 1 holds nan"),
        ("x.json", "[]", "no items"),
        ("x.jsonl", "1\n\n{oops\n", "line 3, column 2"),
        ("x.jsonl", '1\n"\\u0000"', r"line 2 holds U\+0000"),
        ("x.jsonl", '1\n"\\ud800"', r"line 2 holds U\+D800"),
        ("x.jsonl", "1\n1e400", "line 2 holds inf"),
        ("x.jsonl", b'1\n"\xe9"', "line 2 is not utf-8"),
        pytest.param("x.jsonl", "[" * 100_000, "line 1 is nested too deep", id="deep"),
        pytest.param("x.jsonl", "1\n" * 10_001, "line 10001 is past the limit", id="many"),
        pytest.param("x.jsonl", f'"{"x" * 2**20}"', "line 1 has 1,048,578 bytes", id="large"),
        ("x.csv", 'a,b\n"1\n1",2\n3\n', "line 4 has 1 cells"),
        ("x.csv", "a,b\n1,2,3\n", "line 2 has 3 cells"),
        ("x.csv", 'a,b\n1,2\n3,"4\n5,6\n', "row on line 3 is not CSV"),
        ("x.csv", "a,a\n1,2\n", "names 'a' twice"),
        ("x.csv", "a,b;c\n1,2\n", "--delimiter"),
        ("x.csv", "Orders\na,b\n1,2\n", "line 2 has 2 cells, but the header on line 1 names 1"),
        ("x.csv", "a,b\n", "no items"),
        ("x.csv", "a,b\nx,1\ny,2\nTotal,3\n", r"line 4 looks like a row of totals \('Total'\)"),
        ("x.csv", "a,b,c\nx,y,1\n,GRAND TOTAL:,1\n", "line 3 .* totals .*--every-row"),
        ("x.csv", "a,b\n,kg\nx,1.5\ny,2\n", r"line 2 looks like a row of units \('kg'\)"),
        ("x.txt", "1", "--format"),
    ],
)
def test_a_fault_is_refused_with_its_place(tmp_path, name, content, cause):
    with pytest.raises(Refused, match=f"{name}: .*{cause}"):
        read(tmp_path, name, content)
