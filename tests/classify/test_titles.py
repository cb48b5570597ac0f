import gzip
import zipfile

import pytest
from openpyxl import Workbook

from patray.errors import UsageError
from patray.taxonomy.titles import read_titles, titles_for

TITLES = {"A": "NECESSITIES", "A61B": "DIAGNOSIS; SURGERY, e.g. TOOLS", "A61B17/29": "Pincers, 5 µm wide"}
TABBED = "".join(f"{symbol}\t{title}\n" for symbol, title in TITLES.items())
QUOTED = "".join(f'{symbol},"{title}"\r\n' for symbol, title in TITLES.items())


@pytest.mark.parametrize(
    "data",
    [
        TABBED.encode(),
        TABBED.encode("utf-16"),
        TABBED.replace("TOOLS", "\x1b[32mTOOLS\x00").encode(),
        ("Title|Parent|Code\n" + "".join(f"{t}|A61B17/00|{s}\n" for s, t in TITLES.items())).encode(),
        gzip.compress(TABBED.encode()),
        f"My titles\n\nCode,Title\r\n{QUOTED}".encode("utf-8-sig"),
        QUOTED.replace(',"', ';"').replace("A61B17", "a61b 17").encode("cp1252"),
        ("symbol\tparent\ttitle\n" + TABBED.replace("\t", "\tA61\t")).encode(),
    ],
)
def test_tables_as_people_save_them(tmp_path, data):
    (tmp_path / "titles").write_bytes(data)
    assert read_titles([tmp_path / "titles"]) == TITLES


def test_a_workbook(tmp_path):
    workbook = Workbook()
    for row in [("Symbol", "Title"), *TITLES.items()]:
        workbook.active.append(row)
    workbook.save(tmp_path / "titles.xlsx")
    assert read_titles([tmp_path / "titles.xlsx"]) == TITLES


def test_the_cpc_title_list_zipped_or_unpacked(tmp_path):
    lines = [
        "A\t\tNECESSITIES",
        "A61B\t\tSURGERY (dentistry A61C; drugs A61K9/00 (and the like))",
        "A61B17/00\t0\tInstruments",
        'A61B17/02\t1\t"Keyhole" retractors (lifters)',
        "A61B17/29\t2\t{for gripping}",
    ]
    with zipfile.ZipFile(tmp_path / "list.zip", "w") as archive:
        archive.writestr("cpc-section-A_20260101.txt", "\r\n".join(lines))
        archive.writestr("cpc-section-Y_20260101.txt", "Y\t\tTAGGING")
        archive.extractall(tmp_path / "list")
    titles = read_titles([tmp_path / "list.zip"])
    assert titles == read_titles([tmp_path / "list"])
    assert titles_for(["A61B17/02", "A61B17/29", "Y02E"], titles) == {
        "A": "NECESSITIES",
        "A61B": "SURGERY",
        "A61B17": "Instruments",
        "A61B17/02": '"Keyhole" retractors (lifters)',
        "A61B17/29": "Instruments … for gripping",
        "Y": "TAGGING",
    }


@pytest.mark.parametrize(
    "data", [b"", b"name,age\nAnn,7\n", b"\x1f\x8b\x08 cut short", b"PK\x03\x04 cut short"]
)
def test_anything_else_is_refused_by_name(tmp_path, data):
    (tmp_path / "other").write_bytes(data)
    with pytest.raises(UsageError, match="other"):
        read_titles([tmp_path / "other"])


def test_the_real_tables(shared_data):
    titles = read_titles([shared_data / "titles/ipc-subclasses.tsv", shared_data / "titles/cpc.tsv.gz"])
    assert titles["A01C"] == "PLANTING; SOWING; FERTILISING"
    assert titles["A01B1/02"] == "Spades; Shovels"
    assert len(titles) > 200_000
