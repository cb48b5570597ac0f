from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from patray.corpus import limits
from patray.corpus.readers.xml_split import split_documents
from patray.corpus.readers.xml_text import flatten, text_of
from patray.corpus.text import BLOCK_TAGS, SPACED_TAGS, tidy
from patray.errors import PatrayError
from tests.corpus.documents import epo, field, marec, symbol, uspto, weekly

DESCRIPTION = (
    '<description><?BRFSUM end="lead"?><p>Background.</p><?BRFSUM end="tail"?>'
    '<?DETDESC description="Detailed Description" end="lead"?>'
    "<heading>PARTS</heading><p>A flange <b>4</b> and <b>22</b><i>a </i>hold H<sub>2</sub>O<!-- page -->, see"
    "\n my<sub>&#x2014;</sub>page.</p><tables><row><entry>1</entry><entry>2</entry></row></tables>"
    '<?DETDESC end="tail"?><p>Closing.</p></description>'
)
DETAILED = "PARTS\nA flange 4 and 22a hold H2O, see my_page.\n1 2"


def test_text_breaks_at_blocks_only(run, write):
    claims = (
        "<claims><claim><claim-text>1. A kit comprising:<claim-text>a pin;</claim-text><claim-text>a nut."
        "</claim-text></claim-text></claim><claim><claim-text>"
        "<b>2</b>-<b>9</b>. (canceled)</claim-text></claim>"
        "<claim><claim-text>10. A bolt.</claim-text></claim></claims>"
    )
    file = write("ipg.xml", uspto(body=DESCRIPTION + claims))
    row = run(file).only
    assert (row["id"], row["date"], row["abstract"]) == ("US7000001", "2020-01-07", None)
    assert row["claims"] == "1. A kit comprising: a pin; a nut.\n10. A bolt."
    assert row["description"] == f"Background.\n{DETAILED}\nClosing."
    assert run(file, description="detailed").only["description"] == DETAILED


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ('a<img alt="x > y"/>b > c', "a b > c"),
        ("a<![CDATA[ <b> & <!-- ]]>c<!-- <DP n='2'> -->d", "a <b> & <!-- cd"),
        ("<maths><math><mn>1</mn><mn>2</mn></math></maths>a<claim-ref>b</claim-ref><br/>c", "1 2 ab\nc"),
        ("a < b <i>c</i>", None),
        ("a <i>b", None),
        ("a\0b", None),
    ],
)
def test_unusual_markup(run, write, markup, text):
    done = run(write("a.xml", uspto() + uspto("07000002", body=field("abstract", markup))))
    assert done.rows.get("US7000002", {}).get("abstract") == text
    assert done.reasons == ([] if text else ["malformed XML"])


def walk(element):
    mark = "\n" if element.tag in BLOCK_TAGS else " " if element.tag in SPACED_TAGS else ""
    return mark + (element.text or "") + "".join(walk(child) + (child.tail or "") for child in element) + mark


tags = st.sampled_from(["p", "pre", "patcit", "b", "br", "entry", "claim", "claim-text", "claim-ref", "sub2"])
markups = st.recursive(
    st.sampled_from(["", "a", " é ", "&lt;", "x>y", "&#x3b1;"]),
    lambda inner: st.builds(
        lambda tag, extra, parts: f"<{tag}{extra}>{''.join(parts)}</{tag}>" if parts else f"<{tag}{extra}/>",
        tags,
        st.sampled_from(["", " ", ' id="a/"', "\nalt='>'"]),
        st.lists(inner, max_size=4),
    ),
)


@given(markups)
def test_flattening_gives_the_text_that_walking_the_tree_does(markup):
    document = f"<a><description>{markup}</description></a>".encode()
    assert text_of(etree.XML(flatten(document))[0]) == tidy(walk(etree.XML(document)[0]).encode())


def test_only_a_patents_own_classes_are_labels(run, write):
    cpc = symbol("classification-cpc", "A61B2560/0209"), symbol("classification-cpc", "Y02E30/30")
    bib = (
        f"<classifications-cpc><main-cpc>{cpc[0]}</main-cpc><further-cpc><combination-set><combination-rank>"
        f"{cpc[1]}</combination-rank></combination-set></further-cpc></classifications-cpc>"
        "<classification-national><main-classification>36103</main-classification></classification-national>"
        "<us-field-of-classification-search>"
        f"<classifications-ipcr>{symbol('classification-ipcr', 'H04W84/18')}"
        "</classifications-ipcr></us-field-of-classification-search>"
    )
    old = (
        "<classification-ipc><main-classification>C07C24900</main-classification>"
        "<further-classification>A45F  504</further-classification></classification-ipc>"
    )
    rows = run(write("a.xml", uspto(bib=bib) + uspto("D0513425", bib=old, ipc=None))).rows
    labels = [(id, row["cpc"], row["ipc"], row["main_ipc"]) for id, row in rows.items()]
    assert labels == [
        ("US7000001", ["A61B2560/0209", "Y02E30/30"], ["A61B5/0205"], "A61B5/0205"),
        ("USD513425", [], ["C07C249/00", "A45F5/04"], "C07C249/00"),
    ]


def test_a_bad_document_costs_itself_alone(run, write):
    listing = '<?xml version="1.0"?>\n<sequence-cwu><publication-reference/></sequence-cwu>\n'
    other = '<?xml version="1.0"?>\n<table-cwu/>\n'
    deep = uspto("07000005", body=field("abstract", "<p>" * 300 + "</p>" * 300))
    done = run(write("a.xml", uspto() + listing + uspto("07000002")[:-60] + uspto("07000003") + other + deep))
    assert list(done.rows) == ["US7000001", "US7000003"]
    assert done.reasons == ["not a patent", "malformed XML", "not a patent", "nested too deeply"]


def test_no_entity_or_dtd_is_loaded(run, write):
    secret = write("secret.dtd", '<!ENTITY x "hidden">')
    hostile = uspto("07000002", body="<abstract>&x;&y;</abstract>").replace(
        '"absent.dtd" [ ]', f'"{secret}" [<!ENTITY y SYSTEM "{secret}">]'
    )
    done = run(write("a.xml", hostile + uspto(body="<abstract>R&D &amp; &ldquo;more&rdquo;</abstract>")))
    assert done.only["abstract"] == "R&D & “more”"
    assert done.reasons == ["malformed XML"]


def test_a_document_over_the_limit_is_refused(run, write, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 5_000)
    done = run(write("a.xml", uspto("07000002", body=field("abstract", "word " * 2_000)) + uspto()))
    assert (list(done.rows), done.reasons) == (["US7000001"], ["too large"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_encodings(run, write, encoding):
    text = uspto(body=field("abstract", "25 µm")).replace("UTF-8", encoding.removesuffix("-sig"))
    assert run(write("a.xml", text.encode(encoding))).only["abstract"] == "25 µm"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("pg.xml", '<?xml version="1.0"?><PATDOC>&lsqb;</PATDOC>', "grant XML of 2001 to 2004"),
        ("pa.xml", "<patent-application-publication></patent-application-publication>", "application XML"),
        ("pftaps.txt", "PATN\nWKU  057006474\n", "tagged text of 1976 to 2001"),
        ("st36.xml", "<patent-document></patent-document>", "ST.36"),
        ("page.xml", "<html></html>", "root element is <html>"),
        ("scan.pdf", "%PDF-1.4", "PDF is not read"),
        ("none.csv", "", "empty file"),
    ],
)
def test_other_formats_are_refused_by_name(run, write, name, content, cause):
    with pytest.raises(PatrayError, match=cause):
        run(write(name, content))


def test_kinds_merge_in_the_chosen_language(run, write):
    levels = [
        f"A63B  21/{sub:<10}20060101{level}FI20051008RMEP" for sub, level in [("02", "C"), ("055", "A")]
    ]
    claims = (
        '<claims lang="EN"><claim><claim-text>CLAIMS</claim-text>'
        "<claim-text>1. An aid.</claim-text></claim></claims>"
    )
    first = field("abstract", "A mem\xad\nber.") + field("description", "Old.")
    later = field("claims", "Anspruch", "DE") + claims + field("description", "New.")
    write("B1.xml", marec("EP-0050001-B1", later, "20080101", ipcr=levels))
    folder = write("x/A1.xml", marec("EP-0050001-A1", first)).parents[1]
    done = run(folder)
    assert done.only == {
        **{"id": "EP0050001", "title": "Aid", "abstract": "A member.", "claims": "1. An aid."},
        **{"description": "New.", "cpc": [], "ipc": ["A63B21/055"], "main_ipc": None},
        **{"date": "2005-01-05", "split": "train"},
    }
    assert done.result.merged == 1
    german = run(folder, language="de").only
    assert (german["title"], german["claims"], german["description"]) == ("Hilfe", "Anspruch", None)


def test_epo(run, write):
    entry = "<classification-{0}><text>{1}   20060101{2}I20051220BHEP</text></classification-{0}>".format
    new = (
        f"<B510EP>{entry('ipcr', 'A45D  40/00', 'AL')}{entry('ipcr', 'B65D  41/04', 'AF')}</B510EP>"
        f"<B520EP><classifications-cpc>{entry('cpc', 'Y02A  50/30', ' L')}</classifications-cpc></B520EP>"
    )
    row = run(write("new.xml", epo(new, field("description", "Text", "de")))).only
    assert (row["id"], row["title"], row["description"]) == ("EP3383757", "Lid", None)
    assert (row["ipc"], row["main_ipc"], row["cpc"]) == (
        ["B65D41/04", "A45D40/00"],
        "B65D41/04",
        ["Y02A50/30"],
    )
    old = (
        "<B510><B511> 7C 07C  29/44   A</B511><B512>2C 07D 307/12 B</B512><B513>2A 01N 43/08 -</B513></B510>"
    )
    row = run(write("old.xml", epo(old, field("description", "Text", "de"))), language="any").only
    assert (row["ipc"], row["main_ipc"]) == (["C07C29/44", "C07D307/12"], "C07C29/44")
    assert (row["title"], row["description"]) == ("Deckel", "Text")


def test_the_detailed_part_of_an_unmarked_description_starts_at_its_heading(run, write):
    body = "<description><p>Before.</p><heading>Detailed Description</heading><p>After.</p></description>"
    file = write("a.xml", marec("EP-1000001-A1", body) + marec("EP-1000002-A1", field("description", "All.")))
    done = run(file, description="detailed")
    assert [row["description"] for row in done.rows.values()] == ["Detailed Description\nAfter.", "All."]
    assert "1 descriptions kept whole" in done.result.notes[0]


def test_documents_inside_a_wrapper_element(run, write):
    assert len(run(write("a.xml", f"<all>{weekly(3)}</all>")).rows) == 3


contents = st.sampled_from(["", "text\r\n" * 9, "<![CDATA[<?xml version='1.0'?>]]>", "<patent-documents/>"])
roots = st.sampled_from(["us-patent-grant", "patent-document", "ep-patent-document", "sequence-cwu"])
prologs = st.sampled_from(
    ["", "\n", '<?xml version="1.0"?>\r\n<!DOCTYPE us-patent-grant SYSTEM "a.dtd" [ ]>\n']
)


@given(st.lists(st.tuples(prologs, roots, contents), max_size=8), st.integers(1, 200), st.data())
def test_any_blocks_and_ranges_give_each_document_once(parts, block, data):
    documents = [f'<{root} n="{n}">{text}</{root}>'.encode() for n, (_, root, text) in enumerate(parts)]
    file = b"".join(
        prolog.encode() + document for (prolog, _, _), document in zip(parts, documents, strict=True)
    )
    cuts = sorted({0, len(file), *data.draw(st.lists(st.integers(0, len(file)), max_size=5))})
    found = []
    for start, stop in pairwise(cuts):
        blocks = (file[at : at + block] for at in range(start, len(file), block))
        found += split_documents(blocks, start, stop)
    assert [document.data for document in found] == documents
    assert all(file.startswith(document.data, document.offset) for document in found)


@given(st.text("ab é\n\xa0\t\u2003", max_size=30), st.sampled_from([1, 300]))
def test_short_and_long_texts_are_tidied_alike(text, repeats):
    lines = (" ".join(line.split()) for line in (text * repeats).split("\n"))
    assert tidy((text * repeats).encode()) == "\n".join(filter(None, lines))
