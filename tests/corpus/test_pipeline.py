import random

import pyarrow.parquet as pq
import pytest

from patray.corpus import pipeline, plan, publish, sources, stage
from patray.corpus.pipeline import collect, prepare
from patray.corpus.table import Corpus
from patray.errors import PatrayError, UsageError
from tests.corpus.documents import jsonl, weekly


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.fixture
def scattered(write, monkeypatch):
    """Inputs whose records must cross many staged files to meet."""
    monkeypatch.setattr(sources, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(plan, "PART_BYTES", 8_000)
    rows = [{"id": f"US{7_000_000 + n}", "claims": f"Claim {n}"} for n in range(60)]
    random.Random(0).shuffle(rows)
    return write("a.xml", weekly(60)), write("b.jsonl", jsonl(rows))


def test_records_meet_across_files_and_keep_their_order(run, scattered):
    done = run(*scattered)
    assert [(id, row["claims"]) for id, row in done.rows.items()] == [
        (f"US{7_000_000 + n}", f"Claim {n}") for n in range(60)
    ]
    assert len(Corpus.open(done.result.corpus).files) > plan.MOST_READERS


def test_ray_gives_the_same_corpus_and_the_same_errors(run, scattered, write, monkeypatch, cluster):
    expected = run(*scattered).rows
    monkeypatch.setattr(pipeline, "IN_PROCESS_BYTES", 0)
    assert list(run(*scattered).rows.items()) == list(expected.items())
    with pytest.raises(UsageError, match=r"^\S+, line 2: nothing says whether"):
        run(write("c.csv", "id,title,labels\na,Pin,G06F\n"))


def test_a_rerun_does_nothing_until_the_input_changes(write, tmp_path):
    folder = write("a.xml", weekly(2)).parent
    out = folder / "corpus"
    prepare([folder], out)
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    assert prepare([folder], out).unchanged
    assert contents(out) == before
    write("a.xml", weekly(3))
    assert prepare([folder], out).records == Corpus.open(out).rows == 3
    assert len(list(out.glob("*.parquet"))) == 1
    assert (out / "notes.txt").read_text() == "mine"


def test_a_failed_run_leaves_the_old_corpus_or_nothing(write, tmp_path):
    out, bad = tmp_path / "corpus", write("bad.xml", "<html/>")
    with pytest.raises(PatrayError, match="no patent was read"):
        prepare([bad], out)
    assert not out.exists()
    prepare([write("a.xml", weekly(2))], out)
    before = contents(out)
    with pytest.raises(PatrayError, match="no patent was read"):
        prepare([bad], out)
    assert contents(out) == before


@pytest.mark.parametrize(("module", "name"), [(pipeline, "write_part"), (publish, "write_manifest")])
def test_an_interrupted_run_keeps_the_old_corpus_and_resumes(write, tmp_path, monkeypatch, module, name):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    out, new = tmp_path / "corpus", write("b.xml", weekly(5))
    prepare([write("a.xml", weekly(2))], out)
    with monkeypatch.context() as patch:
        patch.setattr(module, name, interrupt)
        with pytest.raises(KeyboardInterrupt):
            prepare([new], out)
    assert Corpus.open(out).rows == pq.read_table(out).num_rows == 2
    monkeypatch.setattr(stage, "read", interrupt)  # Nothing is read twice.
    assert prepare([new], out).patents == pq.read_table(out).num_rows == 5
    assert not (out / "_work").exists()


def test_other_folders_are_never_cleared(write, tmp_path):
    file = write("a.xml", weekly(1))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "thesis.parquet").write_text("x")
    with pytest.raises(UsageError, match="patray did not write"):
        prepare([file], tmp_path / "mine")
    assert list(contents(tmp_path / "mine")) == ["thesis.parquet"]
    prepare([file], tmp_path / "corpus")
    with pytest.raises(UsageError, match="both input and output"):
        prepare([tmp_path / "corpus"], tmp_path / "corpus")


def test_collect_keeps_order_and_patents_without_text(write, tmp_path):
    file = write("a.csv", "id,title,notes,labels,language\nz,Pin,n,G06F,en\na,,,,\nm,Stift,,,de\n")
    collect([file], tmp_path / "scratch", fields=["title", "notes", "fig_desc"])
    assert pq.read_table(tmp_path / "scratch", columns=["id", "title", "notes", "fig_desc"]).to_pydict() == {
        "id": ["z", "a", "m"],
        "title": ["Pin", None, "Stift"],
        "notes": ["n", None, None],
        "fig_desc": [None] * 3,
    }


def test_command(cli, write, tmp_path):
    file, out = write("a.xml", weekly(10)), tmp_path / "corpus"
    options = ["--test-size", "0.2", "--valid-size", "3", "--require", "ipc,title", "--country", "US"]
    assert cli("prepare", file, "--out", out, *options, "--json").json["splits"] == {
        "train": 5,
        "valid": 3,
        "test": 2,
    }
    assert "is up to date: 10 patents from 10 records" in cli("prepare", file, "--out", out, *options).out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["absent.xml"], "does not exist"),
        (["--column", "id"], "FIELD=NAME"),
        (["--test-from", "2019"], "YYYY-MM-DD"),
        (["--test-size", "many"], "a number of patents"),
        (["--test-size", "1.5"], "a number of patents"),
        (["--test-size", "5", "--valid-from", "2019-01-01"], "not both"),
        (["--require", "abstrct"], "cannot require"),
        (["--language", "english"], "two-letter"),
        (["--encoding", "hex"], "not an encoding"),
    ],
)
def test_a_mistake_gets_one_line(cli, write, tmp_path, options, cause):
    outcome = cli("prepare", write("a.xml", weekly(1)), *options, "--out", tmp_path / "corpus")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
