import asyncio
import threading

import pytest

from patray.artifacts import Location
from patray.errors import UsageError
from patray.summarize import journal
from patray.summarize.jobs import Job, Reply, text_hash
from patray.summarize.prompts import PAPER_PROMPTS, load_prompt
from patray.summarize.settings import SummarizeSettings
from patray.summarize.store import Store


def job(prompt="patent", **settings):
    return Job("claims", load_prompt(prompt), SummarizeSettings(**{"backend": "openai"} | settings))


def test_the_prompts_are_the_papers(shared_data):
    paper = (shared_data.parent / "paper" / "paper.txt").read_text()
    assert all(f"\n{name.title()}\t{text}\n" in paper for name, text in PAPER_PROMPTS.items())


def test_a_prompt_keeps_its_name_however_an_editor_saves_it(tmp_path):
    file = tmp_path / "my prompt.txt"
    file.write_text("Résumé.\nBe brief.", encoding="utf-8")
    prompt = load_prompt(file)
    assert prompt.name.startswith("my_prompt-")
    file.write_bytes("\ufeffRe\u0301sumé. \r\nBe\xa0brief.\r\n\r\n".encode())
    assert load_prompt(file) == prompt
    file.write_text("Be long.")
    assert load_prompt(file).name != prompt.name


@pytest.mark.parametrize(
    ("content", "message"),
    [(b" \n", "is empty"), ("é".encode("utf-16"), "not UTF-8"), (None, "unknown prompt")],
)
def test_a_bad_prompt_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "prompt.txt").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        load_prompt(tmp_path / "prompt.txt")


def test_only_what_shapes_a_reply_is_in_its_key():
    assert job(backend="openai-batch", rpm=5, workers=3, budget=1, price=(1, 1)).log == job().log
    others = [job("simple"), job(model="other"), job(max_output_tokens=9), job(parameters={"seed": 1})]
    assert len({job().log, *(other.log for other in others)}) == 5


def test_stored_keys_never_change():
    """If they did, every user would pay for every summary again."""
    assert (job().table, job().log) == ("claims.patent.8cb29ad75324", "claims.a9f864dd6b99a5e0")
    assert (job().key(b"A valve.").hex(), text_hash("A valve.")) == (
        "953f7dfbf5aa446c19ed74795f97a184",
        7801548427975540629,
    )
    assert job(backend="vllm").key(b"x" * 20_000).hex() == "d275b28d0ad831f5e66c8bbf15d9f6c6"


def test_a_long_run_keeps_few_files(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_SEGMENT_FILES", 5)
    monkeypatch.setattr(journal, "_SEGMENT_ROWS", 25)
    store = Store(Location.of(tmp_path))
    keys = [number.to_bytes(16) for number in range(60)]
    before = set(threading.enumerate())

    async def write():
        writer = journal.Journal(store, "run-worker")
        for key in keys:
            writer.add("log", "id", key, Reply("summary"))
            await writer.flush()

    asyncio.run(write())
    for deleting in set(threading.enumerate()) - before:
        deleting.join(5)
    files, stored = journal.read_keys(store.replies("log"))
    assert stored["key"].to_pylist() == keys
    assert len(files) <= 7
