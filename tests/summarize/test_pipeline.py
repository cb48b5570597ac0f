import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from patray.artifacts import Location
from patray.errors import PatrayError, Stopped, UsageError
from patray.summarize import journal, publish
from patray.summarize.prompts import PAPER_PROMPTS
from patray.summarize.reader import NO_TEXT, Summaries
from patray.summarize.store import REPEATED_ID

TABLE = ("abstract", "patent", "gpt-6-luna")


def test_requests_follow_the_paper_and_the_contract(project):
    project.write(["A valve."]).run()
    assert project.server.requests[0]["body"] == {
        "model": "gpt-6-luna",
        "messages": [
            {"role": "system", "content": PAPER_PROMPTS["patent"]},
            {"role": "user", "content": "A valve."},
        ],
        "temperature": 0,
        "seed": 42,
        "store": False,
        "reasoning_effort": "none",
        "prompt_cache_options": {"mode": "explicit"},
        "max_completion_tokens": 256,
    }
    columns = "id field prompt model summary input_tokens output_tokens truncated finish_reason"
    assert pq.read_table(project.out).column_names[:9] == columns.split()


def test_a_rerun_buys_only_what_is_missing_or_edited(project):
    project.write(30).run(limit=10)
    assert len(project.rows()) == 10
    project.run()
    before = Summaries.open(project.out).fingerprint(*TABLE)
    assert project.run().spent["requests"] == 0
    project.write(project.texts[::-1], project.ids[::-1]).run()
    assert len(project.server.billed) == 30
    assert Summaries.open(project.out).fingerprint(*TABLE) == before

    project.write(["Now a pump.", *project.texts[1:]], project.ids).run()
    assert len(project.server.billed) == 31
    assert Summaries.open(project.out).fingerprint(*TABLE) != before
    project.assert_complete()


def test_equal_requests_are_bought_once(project, tmp_path):
    (copy := tmp_path / "mine.txt").write_text(PAPER_PROMPTS["patent"])
    result = project.write(["Same.", "Same.", "Other."]).run(prompts=["patent", copy])
    assert (len(project.server.billed), result.count("done")) == (2, 6)


def test_changed_settings_keep_the_replies_that_were_paid_for(project):
    project.write(["word " * 100, "short"]).run()
    first = project.rows()
    project.run(max_output_tokens=20)
    assert project.rows()["US0"]["finish_reason"] == "length"
    project.run()
    assert (project.rows(), len(project.server.billed)) == (first, 4)


def test_a_smaller_window_buys_only_the_texts_that_it_cuts(project):
    project.write(["word " * 1000, "short"]).run()
    project.run(context_tokens=500)
    assert len(project.server.billed) == 3
    assert [row["truncated"] for row in project.rows().values()] == [True, False]


def test_a_summary_of_changed_text_is_withdrawn(project):
    project.write(3).run()
    project.write(["[[refuse]]", None, project.texts[2]])
    summaries = pickle.loads(pickle.dumps(Summaries.open(project.out)))
    assert [bool(s) for s in summaries.lookup(*TABLE, project.ids, project.texts)] == [False, False, True]
    project.run()
    assert list(project.rows()) == ["US2"]
    assert summaries.failed(*TABLE, project.ids, project.texts) == ["refused: I cannot.", NO_TEXT, None]
    assert summaries.failed(*TABLE, ["US0"], ["mended"]) == [None]


def test_another_corpus_adds_to_the_folder(project):
    project.write(3).run()
    project.write(["A pump."], ["EP1"]).run()
    assert list(project.rows()) == ["US0", "US1", "US2", "EP1"]


def test_awkward_text_is_handled_and_counted(project):
    texts = [None, "", " \n\u3000", "特許" * 50, "x " * 2_000_000, "<|endoftext|>\0", "First.", "Second."]
    result = project.write(texts, [*"abcdef", "twice", "twice"]).run()
    counts = {name: result.count(name) for name in ("done", "empty", "repeated_ids", "truncated", "failed")}
    assert counts == {"done": 4, "empty": 3, "repeated_ids": 1, "truncated": 1, "failed": 0}
    assert project.rows()["twice"]["summary"].startswith("First.")
    assert max(row["input_tokens"] for row in project.rows().values()) + 256 == 16_385
    assert Summaries.open(project.out).failed(*TABLE, ["twice"], ["Second."]) == [REPEATED_ID]


@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())]
)
def test_any_string_column_and_numeric_ids_are_read(project, kind):
    pq.write_table(pa.table({"id": [7], "abstract": pa.array(["A valve."], kind)}), project.corpus)
    project.run()
    assert list(project.rows()) == ["7"]


def test_a_column_that_is_not_text_is_refused(project):
    pq.write_table(pa.table({"id": ["a"], "abstract": [["A valve."]]}), project.corpus)
    with pytest.raises(UsageError, match="not text"):
        project.run()


def test_an_empty_corpus_gives_an_empty_table(project):
    pq.write_table(pa.schema({"id": pa.string(), "abstract": pa.string()}).empty_table(), project.corpus)
    assert project.run().count("done") == pq.read_table(project.out).num_rows == 0


def test_stored_summaries_need_no_backend(project):
    project.write(["A valve.", "[[refuse]]"]).run(max_output_tokens=100)
    result = project.run(backend=None)
    assert (result.count("done"), result.count("failed")) == (1, 1)
    with pytest.raises(UsageError, match="--backend"):
        project.write(3).run(backend=None)


def test_lookups_span_parts_in_any_order(project, monkeypatch):
    monkeypatch.setattr(publish, "PART_ROWS", 16)
    monkeypatch.setattr(publish, "GROUP_ROWS", 5)
    project.write(50).run(limit=20)
    project.run()
    project.write([text + " Edited." * (n % 7 == 0) for n, text in enumerate(project.texts)]).run()
    project.assert_complete()
    assert len(list(project.out.glob("abstract.*"))) == 4
    order = [49, 3, 17, 3, 32]
    found = Summaries.open(project.out).lookup(
        *TABLE, [*(project.ids[n] for n in order), "unknown"], [*(project.texts[n] for n in order), "text"]
    )
    assert found == [*(project.rows()[project.ids[n]]["summary"] for n in order), None]


def test_a_lost_table_is_rebuilt_without_buying(project):
    project.write(5).run()
    next(project.out.glob("abstract.*")).unlink()
    project.run()
    project.assert_complete()
    assert len(project.server.billed) == 5


def test_planning_reads_no_summary(project, monkeypatch):
    project.write(5).run(limit=4)
    read, columns = Location.read_table, []
    monkeypatch.setattr(
        Location, "read_table", lambda file, names=None: columns.append(names) or read(file, names)
    )
    assert project.run(dry_run=True).quote.requests == 1
    assert columns
    assert all(names and "summary" not in names for names in columns)


def test_small_files_are_merged(project):
    for limit in (1, 2, 3):
        project.write(3).run(limit=limit)
    (file,) = project.out.glob("_replies/*/*.parquet")
    assert pq.read_table(file).num_rows == 3


def test_two_runs_on_one_folder_take_turns(project):
    project.write(40).server.configure(latency=(0.2, 0.2))
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: project.run(), range(2)))
    assert sorted(result.spent["requests"] for result in results) == [0, 40]
    project.assert_complete()


def test_replies_are_stored_and_counted_while_the_run_goes_on(project):
    project.write(["A valve.", "A pump.", "[[stall once]]"])
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(project.run, timeout=4)
        status = {}
        while status.get("done") != 2 or not list(project.out.glob("_replies/*/*.parquet")):
            assert not running.done()
            threading.Event().wait(0.05)
            status = Summaries.open(project.out).status() if (project.out / "_tables").exists() else {}
        assert (status["running"], status["left"]) == (True, 1)
        running.result()
    status = Summaries.open(project.out).status()
    assert (status["running"], status["done"], status["left"], status["spent"]["requests"]) == (
        False,
        3,
        0,
        3,
    )


def test_buying_stops_when_replies_cannot_be_stored(project, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(journal, "write_replies", full)
    with pytest.raises(PatrayError, match="cannot store replies"):
        project.write(500).run(rpm=1200)
    assert len(project.server.billed) < 250


def test_a_dry_run_quotes_what_is_missing_and_writes_nothing(project):
    project.write([f"{n} " + "word " * 800 for n in range(20)])
    quote = project.run(dry_run=True, rpm=10).quote
    assert (project.out.exists(), len(project.server.requests)) == (False, 0)
    assert (quote.requests, quote.hours) == (20, pytest.approx(2 / 60))
    spent = project.run(limit=15).spent
    assert spent["input_tokens"] == pytest.approx(quote.input_tokens * 15 / 20, rel=0.01)
    assert spent["dollars"] == pytest.approx(project.server.dollars)
    assert project.run(dry_run=True).quote.requests == 5


def test_a_quote_over_the_default_budget_sends_nothing(project):
    with pytest.raises(Stopped, match=r"default budget of \$10.00: 100 requests"):
        project.write(100).run(price="1000,1000")
    assert not project.server.requests


@pytest.mark.parametrize("usage", [True, False])
def test_the_budget_is_never_passed(project, usage):
    texts = [
        f"{n} " + ("特許" * 40 if n % 2 else "[[drop once]]" if n % 20 == 0 else "valve") for n in range(600)
    ]
    project.write(texts).server.configure(latency=(0.01, 0.05), usage=usage)
    with pytest.raises(Stopped, match="budget"):
        project.run(budget=0.01)
    assert 0 < project.server.dollars <= 0.01
    assert len(project.rows()) >= len(project.server.billed) - 30


def test_the_budget_is_used_and_a_rerun_finishes(project, cli):
    project.write(400).server.configure(latency=(0.01, 0.05))
    assert cli(*project.arguments("--budget", 0.003)).code == 3
    assert 0.0027 <= project.server.dollars <= 0.003
    assert cli(*project.arguments("--json")).json["done"] == len(project.server.billed) == 400


def test_the_format_is_versioned(project):
    project.write(1).run()
    manifest = project.out / "_patray.json"
    manifest.write_text(json.dumps({"kind": "summaries", "format": 2}))
    with pytest.raises(PatrayError, match="newer patray"):
        project.run()
