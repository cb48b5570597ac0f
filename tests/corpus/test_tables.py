import datetime
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from patray.corpus.ids import parse_id
from patray.errors import PatrayError, UsageError
from tests.corpus.documents import jsonl, uspto, zipped

CLEAN = (
    "id,title,abstract,cpc,date\nUS7000001B2,Café,“A” pin,A61B17/29,2020-01-31\n"
    "D-2,Nut,A nut,G06F,2020-02-01\n"
)
CELLS = [line.split(",") for line in CLEAN.splitlines()]
OBJECTS = [dict(zip(CELLS[0], cells, strict=True)) for cells in CELLS[1:]]


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for cells in [
        ["Export"],
        [],
        CELLS[0],
        *([*c[:4], datetime.date.fromisoformat(c[4])] for c in CELLS[1:]),
    ]:
        sheet.append([None, *cells])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet():
    pq.write_table(
        pa.Table.from_pylist([row | {"cpc": [row["cpc"]]} for row in OBJECTS]), sink := io.BytesIO()
    )
    return sink.getvalue()


SAVED_AS = {
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r").replace("é", "e\u0301"),
    "marked.csv": ("sep=|\n" + CLEAN.replace(",", "|")).encode("utf-8-sig"),
    "titled.csv": "Title,My export\n\n" + CLEAN.replace("\n", ",\n,,,,\n\n"),
    "worded.csv": CLEAN.replace("id,title,abstract,cpc", "Publication Number, TITLE ,Abstract,CPC codes"),
    "padded.csv": CLEAN.replace("Nut,", '"Nut" ,') + CLEAN.splitlines()[0],
    "us-dates.csv": CLEAN.replace("2020-01-31", "1/31/20").replace("2020-02-01", "2/1/20"),
    "other-dates.csv": CLEAN.replace("2020-01-31", "31 Jan 2020").replace("2020-02-01", "43862"),
    "markup.csv": CLEAN.replace("“A” pin", "<p>&ldquo;A&rdquo;\xa0<b>pin</b></p>"),
    "lines.jsonl": jsonl(OBJECTS),
    "array.json": json.dumps(OBJECTS, indent=1),
    "wrapped.json": json.dumps({"patents": OBJECTS}),
    "book.xlsx": workbook,
    "table.parquet": parquet,
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(run, write, name):
    clean = run(write("clean.csv", CLEAN)).rows
    assert [(id, row["title"], row["cpc"], row["date"]) for id, row in clean.items()] == [
        ("US7000001", "Café", ["A61B17/29"], "2020-01-31"),
        ("D-2", "Nut", ["G06F"], "2020-02-01"),
    ]
    content = SAVED_AS[name]
    done = run(write(name, content() if callable(content) else content))
    assert (done.rows, done.skips) == (clean, [])


@pytest.mark.parametrize(
    ("written", "id"),
    [
        ("US 2011/0185700 A1", "US20110185700"),
        ("US2010018287A1", "US20100018287"),
        ("US20130296823A1-20131107", "US20130296823"),
        ("us 7,296,315 b2", "US7296315"),
        ("USD0701016S1", "USD701016"),
        ("USRE050588E1", "USRE50588"),
        ("EP-50001-A2", "EP0050001"),
        ("WO9510826A1", "WO1995010826"),
        ("ES-2552535-T3", "ES2552535"),
        *((own, own) for own in ["ID-10001", "CA-2024-017", "0042", "draft 7", "US-001", "7296315"]),
    ],
)
def test_ids(written, id):
    assert parse_id(written)[0] == id


def test_a_bad_row_costs_itself_alone(run, write):
    text = (
        'id,abstract\na,"never closed\nb,"two\nlines"\nc,one,too many\n,no id\nd,\nb,other\n'
        "e,x<5 and List<T>\n"
    )
    done = run(write("a.csv", text))
    assert {id: row["abstract"] for id, row in done.rows.items()} == {
        "b": "two\nlines",
        "e": "x<5 and List<T>",
    }
    assert [(skip["source"][-6:], skip["reason"]) for skip in done.skips] == [
        ("line 2", "malformed row"),
        ("line 5", "malformed row"),
        ("line 6", "no id"),
        ("line 7", "no text in language 'en'"),
        ("line 8", "same id, different text"),
    ]


def test_a_bad_json_line_costs_itself_alone(run, write):
    deep = '{"id": "x", "title": ' + "[" * 100_000 + "]" * 100_000 + "}\n"
    done = run(write("a.jsonl", '{"id": "a", "ti\n' + jsonl(OBJECTS) + deep + "7\n"))
    assert (len(done.rows), done.reasons) == (2, ["malformed JSON", "nested too deeply", "malformed JSON"])


def test_unescaped_quotes_in_tsv_and_long_cells(run, write):
    rows = run(write("a.tsv", f'id\ttitle\tclaims\na\t"Smart" pin\t{"word " * 50_000}\nb\t"Nut\tx\n')).rows
    assert [(row["title"], len(row["claims"])) for row in rows.values()] == [
        ('"Smart" pin', 249_999),
        ('"Nut', 1),
    ]


def test_other_columns_and_encodings_are_named_by_option(run, write):
    file = write("a.csv", "Akte,Kurz,Notiz\n7,半導体装置の製造方法,x\n".encode("shift_jis"))
    with pytest.raises(PatrayError, match=r"--column id=NAME; the columns are Akte, Kurz, Notiz"):
        run(file, encoding="shift_jis")
    row = run(file, encoding="shift_jis", columns={"id": "akte", "abstract": "Kurz", "note": "Notiz"}).only
    assert (row["id"], row["abstract"], row["note"]) == ("7", "半導体装置の製造方法", "x")
    with pytest.raises(UsageError, match="no input has the column 'Lang'"):
        run(write("b.csv", CLEAN), columns={"claims": "Lang"})


def test_valid_utf_8_is_never_taken_for_another_encoding(run, write):
    title = "燎毙铃妒" * 9
    assert run(write("a.csv", f"id,title,abstract\na,{title},A pin\0\n")).only["title"] == title


def test_an_ambiguous_date_is_never_guessed(run, write):
    file = write("a.csv", "id,title,date\na,Pin,4/2/15\n")
    done = run(file)
    assert done.only["date"] is None
    assert "--date-order" in done.result.notes[0]
    with pytest.raises(UsageError, match="line 2: '4/2/15' can be read two ways"):
        run(file, test_from="2015-03-01")
    assert run(file, date_order="dmy").only["date"] == "2015-02-04"


def test_uspto_70k_keeps_its_splits_and_fields_and_runs_no_label(run, write, tmp_path):
    header = "patent_id,title,abstract,claims,brief-summary,fig-desc,detail-desc,labels\n"
    code = f"open('{tmp_path}/ran'; 'w')"
    files = {
        "bir/train.csv": header + "6981340,Boot,A boot.,,Short,FIG. 1,Long,\"['A43B', 'Y10T']\"\n",
        "bir/dev.csv": header + f"D668832,Cup,A cup.,,,,,{code}\n",
    }
    rows = run(write("bir.zip", zipped(files))).rows
    row = rows["US6981340"]
    assert (row["split"], row["cpc"], row["ipc"]) == ("train", ["A43B", "Y10T"], [])
    assert (row["description"], row["brief_summary"], row["fig_desc"]) == ("Long", "Short", "FIG. 1")
    assert (rows["USD668832"]["split"], rows["USD668832"]["cpc"]) == ("valid", [])
    assert not (tmp_path / "ran").exists()

    write("all/all_data.csv", files["bir/train.csv"])
    assert run(write("all/test_ids.csv", "6981340\n").parent).only["split"] == "test"


def test_patentsview_tables_join(run, write):
    tables = {
        "g_claims_2019": "patent_id claim_sequence claim_text\n7000001 1 2.Nut\n7000002 0 1.Cup\n"
        "7000001 0 1.Pin",
        "g_cpc_current": "patent_id cpc_sequence cpc_subclass cpc_group\n7000001 1 G06F G06F3/01\n"
        "7000001 0 A61B A61B5/00",
        "g_detail_desc_text_2019": "patent_id description_text description_length\n7000001 Long 4",
        "g_ipc_at_issue": "patent_id ipc_sequence section ipc_class subclass main_group subgroup\n"
        "7000001 1 Q 1 B 1 00\n7000001 0 G 6 F 3 01",
        "g_patent": '"patent_id" "patent_date" "patent_title" "wipo_kind"\n"7000001" "2019-01-01" "Pin" "B2"',
        "g_patent_abstract": "patent_id patent_abstract\n7000001 Short",
    }
    files = [write(f"{n}.tsv.zip", zipped({f"{n}.tsv": t.replace(" ", "\t")})) for n, t in tables.items()]
    done = run(*files)
    assert done.rows["US7000001"] == {
        **{
            "id": "US7000001",
            "title": "Pin",
            "abstract": "Short",
            "claims": "1.Pin\n2.Nut",
            "description": "Long",
        },
        **{"cpc": ["A61B5/00", "G06F3/01"], "ipc": ["G06F3/01"], "main_ipc": "G06F3/01"},
        **{"date": "2019-01-01", "split": "train"},
    }
    assert "Q01B1/00" in done.result.notes[0]


def test_hupd(run, write):
    patent = {
        **{"application_number": "13817165", "publication_number": "US20130296823A1-20131107"},
        **{"patent_number": "9950112", "date_published": "20131107", "title": "Pump", "abstract": "A pump."},
        **{"summary": "By the applicant", "full_description": "All", "main_cpc_label": "A61M51723"},
        **{"cpc_labels": ["G06F1900"], "main_ipcr_label": "A61M5172", "ipcr_labels": ["A61M5172"]},
    }
    row = run(write("13817165.json", json.dumps(patent))).only
    assert (row["id"], row["date"], row["brief_summary"]) == (
        "US20130296823",
        "2013-11-07",
        "By the applicant",
    )
    assert (row["cpc"], row["ipc"], row["description"]) == (["A61M", "G06F"], ["A61M"], "All")


def test_bigquery(run, write):
    patent = {
        "publication_number": "US-7650331-B1",
        "publication_date": "20100119",
        "title_localized": [{"text": "Stift", "language": "de"}, {"text": "Pin", "language": "en"}],
        "abstract_localized": [{"text": "Ein Stift", "language": "de"}],
        "ipc": [{"code": "G06F17/00", "first": "false"}, {"code": "G06N5/02", "first": "true"}],
        "cpc": [{"code": "G06N20/00", "first": True, "tree": ["G06N"]}],
    }
    row = run(write("rows-000.json", jsonl([patent]))).only
    assert (row["id"], row["title"], row["abstract"], row["date"]) == ("US7650331", "Pin", None, "2010-01-19")
    assert (row["main_ipc"], row["ipc"], row["cpc"]) == ("G06N5/02", ["G06N5/02", "G06F17/00"], ["G06N20/00"])


def test_search_exports(run, write):
    espacenet = (
        "Espacenet;;\nPatent search;;\n;;\n"
        "No;Title;Publication number;IPC;CPC;Publication date;Family number;\n"
        '1;Rod;"EP2031600A1 \nEP2031600B1";"G21C3/33 \n'
        'G21C";"C07C29/15, C07C31/04, INV (EP)";"04.03.2009\n2012-01-04";7;'
    )
    google = (
        "search URL:,https://patents.example/?q=pin\nid,title,publication date,result link\n"
        "US5686888A,Pin ,1997-11-11,https://patents.example/US5686888A/en\n"
        "ES-2552535-T3,Clavo ,,x/ES2552535T3/es\n"
    )
    lens = '"#",Jurisdiction,Kind,Display Key,Lens ID,Title,CPC Classifications,US Classifications\n'
    lens += "1,US,A1,US 2011/0185700 A1,1-2,Fan,F02C7/055;;F02C7/055,60/39.092\n"
    done = run(write("e.csv", espacenet), write("g.csv", google), write("l.csv", lens))
    assert [(id, row["title"], row["ipc"], row["cpc"], row["date"]) for id, row in done.rows.items()] == [
        ("EP2031600", "Rod", ["G21C3/33", "G21C"], ["C07C29/15", "C07C31/04"], "2009-03-04"),
        ("US5686888", "Pin", [], [], "1997-11-11"),
        ("US20110185700", "Fan", [], ["F02C7/055"], None),
    ]
    assert "--language es" in done.skips[0]["detail"]


def test_joined_documents_only_fill_gaps_and_joined_tables_replace(run, write):
    patents = write("train.tsv", "patent_id\ttitle\tabstract\tlabels\n7000001\tPin\tA pin.\t['G09F']\n")
    done = run(patents, labels=write("ipg.xml", uspto() + uspto("07000002")))
    assert (done.only["cpc"], done.only["main_ipc"], done.only["title"]) == (["G09F"], "A61B5/0205", "Pin")
    assert done.result.labels == {"seen": 2, "joined": 1, "unmatched": 1, "skipped": 0}

    table = write("labels.csv", "id,label\n7000001,H04L 9/00\nUS7000001B2,G06F 3/01\n")
    with pytest.raises(UsageError, match="CPC or IPC"):
        run(patents, labels=table)
    assert run(patents, labels=table, label_scheme="cpc").only["cpc"] == ["H04L9/00", "G06F3/01"]
    row = run(patents, labels=write("bare.txt", "7000001\tH04L 9/00\n"), label_scheme="main_ipc").only
    assert (row["cpc"], row["ipc"], row["main_ipc"]) == (["G09F"], ["H04L9/00"], "H04L9/00")
    with pytest.raises(PatrayError, match="no labels were joined"):
        run(patents, labels=write("others.csv", "id,ipc\nx,G06F\n"))


def test_cpc_only_symbols_never_become_ipc(run, write):
    assert run(write("a.csv", "id,title,ipc\na,Pin,Y02E30/30; A61B2560/02; G06F\n")).only["ipc"] == ["G06F"]
