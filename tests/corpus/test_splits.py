import json
from pathlib import Path

import pytest

from patray.errors import UsageError
from tests.corpus.documents import field, jsonl, marec, uspto


def patents(count, **columns):
    return [
        {"id": f"p{n}", "title": "Device", "abstract": f"Text {n}", "ipc": ["G06F"]}
        | {name: value(n) for name, value in columns.items()}
        for n in range(count)
    ]


def test_seeded_splits_have_their_sizes_whatever_the_order_of_the_input(run, write):
    rows = patents(100)
    file, backwards = write("a.jsonl", jsonl(rows)), write("b.jsonl", jsonl(rows[::-1]))
    assert run(file).result.splits == {"train": 80, "valid": 10, "test": 10}
    assert run(file, train_size=16).result.splits == {"train": 16, "valid": 2, "test": 2}
    sizes = {"train_size": 30, "valid_size": 0.2, "test_size": 5}
    done = run(file, **sizes)
    assert done.result.splits == {"train": 30, "valid": 20, "test": 5}
    assert done.result.skip_reasons == {"not drawn for a split": 45}
    assert run(backwards, **sizes).rows == done.rows
    assert run(file, seed=1, **sizes).split("test") != done.split("test")
    with pytest.raises(UsageError, match="only 100 labelled patents"):
        run(file, train_size=500)


@pytest.mark.parametrize("tie", ["family_id", "abstract", "application_number"])
def test_relatives_stay_on_one_side(run, write, tie):
    rows = patents(90, **{tie: lambda n: f"US {10_000 + n // 3}"})
    done = run(write("a.jsonl", jsonl(rows)), valid_size=30, test_size=30)
    assert done.result.splits == {"train": 30, "valid": 30, "test": 30}
    assert all(done.rows[f"p{n}"]["split"] == done.rows[f"p{n - n % 3}"]["split"] for n in range(90))


def test_by_date_a_grant_follows_its_application(run, write):
    related = (
        "<us-related-documents><related-publication><document-id><doc-number>20170000016</doc-number>"
        "</document-id></related-publication></us-related-documents>"
    )
    documents = [
        uspto("20170000016", "A1", "20170105", root="application"),
        uspto("10000001", date="20190101", bib=related),
        uspto("10000002", date="20181231"),
        uspto("10000003", date="20190101"),
    ]
    done = run(write("a.xml", "".join(documents)), valid_from="2018-01-01", test_from="2019-01-01")
    assert [row["split"] for row in done.rows.values()] == ["train", "train", "valid", "test"]


def test_unlabelled_patents_get_no_split(run, write):
    done = run(write("a.jsonl", jsonl(patents(20, ipc=lambda n: ["G06F"] * (n % 2)))))
    assert done.split(None) == {f"p{n}" for n in range(0, 20, 2)}
    assert done.result.unlabelled == 10


def test_given_splits_stand_and_their_overlaps_are_listed(run, write):
    rows = patents(4, split=lambda n: ["Train", "train", "dev", "test"][n])
    rows[3]["abstract"] = rows[0]["abstract"].upper()
    file = write("a.jsonl", jsonl([*rows, rows[1] | {"split": "test"}]))
    done = run(file)
    assert [row["split"] for row in done.rows.values()] == ["train", "test", "valid", "test"]
    listed = Path(done.result.corpus, "_overlaps.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in listed] == ["p0", "p1", "p3"]
    assert "overlap in 3 patents" in str(done.result)
    with pytest.raises(UsageError, match="--resplit"):
        run(file, test_size=1)
    assert run(file, test_size=1, resplit=True).result.splits == {"train": 3, "test": 1}


def test_a_missing_validation_split_is_cut_from_training(run, write):
    file = write("a.jsonl", jsonl(patents(20, split=lambda n: "train" if n > 4 else "test")))
    assert run(file, valid_size=3).result.splits == {"train": 12, "valid": 3, "test": 5}


def test_the_clef_ip_subset(run, write):
    def patent(number, country="EP", date="20050105", language="EN", family=""):
        text = field("claims", f"Claim {number}") + field("description", f"Text {number}", language)
        write(
            f"all/{number}-A1.xml", marec(f"{country}-{number}-A1", field("abstract", number), date, family)
        )
        return write(f"all/{number}-B1.xml", marec(f"{country}-{number}-B1", text, "20120101", family))

    for number in range(1_000_000, 1_000_010):
        folder = patent(number).parent
    patent(2_000_001, date="19991231")
    patent(2_000_002, country="US")
    patent(2_000_003, language="DE")
    patent(2_000_004, family="77")
    patent(2_000_005)
    body = "".join(field(name, "Topic") for name in ("abstract", "claims", "description"))
    topic = write("topics/EP-2000005-A1.xml", marec("EP-2000005-A1", body, "19980101", "77", ipcr=()))
    qrels = write("qrels.txt", "CLS1_EP-2000005-A1 0 G06F 1\r\nCLS1_EP-2000005-A1 0 H04L 1\r\n")

    done = run(
        folder,
        **{"countries": "ep", "date_from": "2000-01-01", "date_to": "2009-12-31", "test": topic.parent},
        **{"require": ["ipc", "title", "abstract", "claims", "description"], "labels": qrels},
        **{"train_size": 7, "valid_size": 3},
    )
    assert done.split("train") | done.split("valid") == {f"EP{1_000_000 + n}" for n in range(10)}
    topic = done.rows["EP2000005"]
    assert (topic["split"], topic["ipc"], topic["claims"]) == ("test", ["G06F", "H04L"], "Topic")
    assert {skip["id"]: skip["reason"] for skip in done.skips} == {
        "EP2000001": "published before 2000-01-01",
        "US2000002": "not from EP",
        "EP2000003": "no description",
        "EP2000004": "not drawn for a split",
    }
