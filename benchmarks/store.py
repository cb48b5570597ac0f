"""A rerun over 7.8 million stored summaries of 2.6 million patents, with 1,000 missing.

    python -m benchmarks.store build FOLDER [--patents 2600000]     # about 4 GB of disk
    python -m benchmarks.store rerun FOLDER

Patents are short and summaries have 100 words. `build` writes the replies directly and lets patray
publish them. `rerun` is the real command. Memory is the peak of all its processes together, Ray included.
"""

import argparse
import json
import random
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from benchmarks.summarize import PROMPT, serving
from patray.artifacts import Location
from patray.corpus.table import Corpus
from patray.summarize.jobs import Job
from patray.summarize.journal import write_replies
from patray.summarize.plan import scan
from patray.summarize.prompts import load_prompt
from patray.summarize.reader import Summaries
from patray.summarize.settings import SummarizeSettings
from patray.summarize.store import REPLIES, Store
from tests import samples
from tests.fake_openai import tag

FIELDS = ["abstract", "claims", "description"]
FILE_ROWS, MISSING = 20_000, 1000
WORDS = " ".join([*samples.TOPICS.values(), samples.FILLER]).split()


def phrases(words):
    rng = random.Random(words)
    return pa.array([" ".join(rng.choices(WORDS, k=words)) for _ in range(FILE_ROWS)])


def build(folder, patents):
    (folder / "corpus").mkdir(parents=True)
    texts = {field: phrases(15 * (n + 1)) for n, field in enumerate(FIELDS)}
    for start in range(0, patents, FILE_ROWS):
        ids = pa.array([f"EP{n:07}" for n in range(start, min(start + FILE_ROWS, patents))])
        columns = {f: pc.binary_join_element_wise(ids, text[: len(ids)], " ") for f, text in texts.items()}
        pq.write_table(pa.table({"id": ids, **columns}), folder / f"corpus/{start:08}.parquet", 2048)
    store, summaries = Store(Location.of(folder / "summaries")), phrases(100)
    store.create()
    missing, tags = np.array(random.Random(0).sample(range(3 * patents), MISSING)), []
    for number, field in enumerate(FIELDS):
        job = Job(field, load_prompt("patent"), SummarizeSettings(backend="openai"))
        for piece in Corpus.open(folder / "corpus").pieces(FILE_ROWS):
            index = scan(job, [piece])
            absent = np.isin(number * patents + piece.start + np.arange(piece.rows), missing)
            ids, rest = index["id"].filter(absent).to_pylist(), texts[field][: piece.rows].filter(absent)
            tags += [tag(PROMPT, f"{patent} {text}") for patent, text in zip(ids, rest, strict=True)]
            same = {"retry": False, "input_tokens": 90, "output_tokens": 140, "truncated": False, "time": 0.0}
            same |= {"finish_reason": "stop", "served_by": job.model, "dollars": 8e-5, "error": None}
            columns = {name: pa.repeat(value, piece.rows) for name, value in same.items()}
            columns |= {"id": index["id"], "key": index["key"], "summary": summaries[: piece.rows]}
            file = store.replies(job.log) / f"built-{piece.start:08}.parquet"
            write_replies(file, pa.table(columns, REPLIES).filter(~absent))
    (folder / "missing.json").write_text(json.dumps(tags))
    with serving() as server:
        print(json.dumps({"first_publishing": measure(folder, server, "--budget", "0")}))


def measure(folder, server, *options):
    command = [
        sys.executable,
        "-m",
        "patray",
        "summarize",
        f"{folder}/corpus",
        "--out",
        f"{folder}/summaries",
    ]
    start, total, driver_only = time.perf_counter(), 0, 0
    driver = psutil.Popen(
        [*command, "--backend", "openai", "--base-url", server.url, *options], stdout=sys.stderr
    )
    while driver.poll() is None:
        sizes = []
        with suppress(psutil.Error):
            for process in [driver, *driver.children(recursive=True)]:
                with suppress(psutil.Error):
                    sizes.append(process.memory_full_info().pss)
        total, driver_only = max(total, sum(sizes)), max([driver_only, *sizes[:1]])
        time.sleep(0.3)
    peaks = {"all_processes_gb": round(total / 1e9, 2), "driver_gb": round(driver_only / 1e9, 2)}
    return {"exit": driver.returncode, "seconds": round(time.perf_counter() - start, 1), **peaks}


def rerun(folder):
    with serving() as server:
        result = measure(folder, server)
        bought = sorted(entry["tag"] for entry in server.call("record")["billed"])
        result |= {
            "bought": len(bought),
            "exactly_the_missing": bought == sorted(json.loads((folder / "missing.json").read_text())),
        }
        result |= {"rows": pyarrow.dataset.dataset(folder / "summaries").count_rows()}
        print(json.dumps({"rerun": result, "with_nothing_missing": measure(folder, server)}), flush=True)
    summaries, piece = Summaries.open(folder / "summaries"), Corpus.open(folder / "corpus").pieces()[-1]
    before, times = psutil.Process().memory_info().rss, [time.perf_counter()]
    for batch in piece.batches(["id", "claims"]):
        assert all(summaries.lookup("claims", "patent", "gpt-6-luna", *batch.to_pydict().values()))
        times.append(time.perf_counter())
    lookups = {
        "first_s": round(times[1] - times[0], 1),
        "per_second": round((piece.rows - 512) / (times[-1] - times[1])),
    }
    print(
        json.dumps({"lookups": lookups | {"added_mb": (psutil.Process().memory_info().rss - before) >> 20}})
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["build", "rerun"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--patents", type=int, default=2_600_000)
    arguments = parser.parse_args()
    if arguments.step == "build":
        build(arguments.folder, arguments.patents)
    else:
        rerun(arguments.folder)


if __name__ == "__main__":
    main()
