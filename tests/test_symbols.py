import pytest
from hypothesis import given
from hypothesis import strategies as st

from patray.taxonomy.symbols import is_cpc_only, parse_symbol, parse_symbols


@pytest.mark.parametrize(
    ("written", "symbol"),
    [
        ("A43B", "A43B"),
        ("a61b 17/29", "A61B17/29"),
        ("G21C3/332 (EP,KR,US) ", "G21C3/332"),
        ("G11C  11/56", "G11C11/56"),
        ("G11C  16/04        20060101AFI20051220RMJP        ", "G11C16/04"),
        ("A63B  69/00        20060101A I20051008RMEP        ", "A63B69/00"),
        ("B65D               20060101S I20051110RMEP        ", "B65D"),
        ("A24C   5/20        20130101 FI20130212BHEP        ", "A24C5/20"),
        ("\nG06F 9/455 20060101AFI20051108BHEP\n", "G06F9/455"),
        (" 7C 07C  29/44   A", "C07C29/44"),
        ("2C 07D 307/12 A", "C07D307/12"),
        ("2A 01N 43/08 -", "A01N43/08"),
        ("// A01N43/08", "A01N43/08"),
        ("G06F015/00", "G06F15/00"),
        ("A45F  504", "A45F5/04"),
        ("A43B 1314", "A43B13/14"),
        ("H01L 21302", "H01L21/302"),
        ("A61B5/0024", "A61B5/0024"),
        ("A61B2560/0209", "A61B2560/0209"),
        ("G02F 1/163 (20130101)", "G02F1/163"),
        ("G02F 001/15", "G02F1/15"),
        ("A61B0017290000", "A61B17/29"),
        ("A61B0017000000", "A61B17/00"),
        ("Ａ６１Ｂ １７／２９", "A61B17/29"),
        ("A61M5172", "A61M"),
        ("A61M51723", "A61M"),
        ("A61M5/2", "A61M"),
    ],
)
def test_spellings(written, symbol):
    assert parse_symbol(written) == symbol


@pytest.mark.parametrize(
    "written",
    [
        *("H04W 84/18-20", "A63B  69/00N4B", "A63B  69/00H", "B60C15/00D2", "K63B21:055", "Y01N4:00"),
        *("0101", " 36103", " 12142 E", "60/39.092", "Q61B", "A00B", "A61", "", "A61B " * 1000),
    ],
)
def test_other_codes_are_no_symbols(written):
    assert parse_symbol(written) is None


def test_a_full_main_group_column_is_split_only_where_the_source_has_columns():
    assert parse_symbol("C07C24900", columns=True) == "C07C249/00"
    assert parse_symbol("C07C24900") == "C07C"


def test_cells():
    assert parse_symbols("C07C29/1518, C07C31/04, INV (EP,US)") == (["C07C29/1518", "C07C31/04"], [])
    assert parse_symbols("['G09F', 'Y10T']") == (["G09F", "Y10T"], [])
    assert parse_symbols("A61B 5/00 G06F 3/01;;A61B5/00;;701/23") == (["A61B5/00", "G06F3/01"], ["701/23"])


def test_cpc_only():
    assert [is_cpc_only(s) for s in ("Y02E", "A61B2560/02", "A61B17/29", "G06F")] == [
        True,
        True,
        False,
        False,
    ]


subclasses = st.from_regex(r"[A-HY](0[1-9]|[1-9][0-9])[A-Z]", fullmatch=True)
parts = st.tuples(subclasses, st.integers(1, 9999), st.from_regex(r"[0-9]{2,6}", fullmatch=True))
layouts = st.sampled_from(
    [
        "{}{}/{}",
        "{} {}/{}",
        "{}{:>4}/{}",
        "{}{:03}/{}",
        "{}{:>4}/{:<10}20060101ALI20051220RMJP",
        "{} {}/{} (EP,US)",
    ]
)


@given(parts, layouts)
def test_every_layout_gives_the_canonical_symbol(parts, layout):
    assert parse_symbol(layout.format(*parts)) == "{}{}/{}".format(*parts)


@given(st.lists(st.tuples(parts, layouts), max_size=6), st.sampled_from([";;", "; ", ",", " \r\n", "|", " "]))
def test_a_cell_gives_its_symbols_in_order(entries, separator):
    cell = separator.join(layout.format(*parts) for parts, layout in entries)
    expected = dict.fromkeys("{}{}/{}".format(*parts) for parts, _ in entries)
    assert parse_symbols(cell) == (list(expected), [])


@given(st.text() | st.builds(str.__add__, subclasses, st.text("0123456789 /A-", max_size=12)))
def test_any_text_gives_a_canonical_symbol_or_none(text):
    symbol = parse_symbol(text)
    assert symbol is None or parse_symbol(symbol) == symbol
