"""Pacing, speed and budget of the `openai` backend, judged by a loopback server's own record.

    python -m benchmarks.summarize requests tokens halving budget [--seconds 40]
    python -m benchmarks.summarize speed --peer PYTHON      # an environment with lm-deluge==0.0.168

Every case runs on Ray's actor pool. A rate is measured from the first request that the server saw.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

import pyarrow.parquet as pq

from patray.errors import Stopped
from patray.summarize.pipeline import summarize
from patray.summarize.prompts import PAPER_PROMPTS
from patray.summarize.settings import SummarizeSettings
from tests import samples
from tests.fake_openai import tag

PROMPT = PAPER_PROMPTS["patent"]
SLOW = {"latency": [0.5, 1.5]}
PEER = """
import json, os, sys, time
from lm_deluge import Conversation, LLMClient
from lm_deluge.cache import SqliteCache
from lm_deluge.models import register_model
url, folder, prompt, concurrency = sys.argv[1:]
os.environ["FAKE_KEY"] = "none"
register_model("fake", "fake", url, "FAKE_KEY")
limits = dict(max_requests_per_minute=10**8, max_tokens_per_minute=10**12)
limits["max_concurrent_requests"] = int(concurrency)
client = LLMClient("fake", cache=SqliteCache(f"{folder}/{concurrency}.db"), max_new_tokens=256, **limits)
prompts = [Conversation().system(prompt).user(text) for text in json.load(open(f"{folder}/texts.json"))]
assert all(reply.completion for reply in client.process_prompts_sync(prompts, show_progress=False))
print(time.time())
"""


class Server:
    def __init__(self, url):
        self.url = url

    def call(self, name, body=None):
        data = body and json.dumps(body).encode()
        with urllib.request.urlopen(self.url.replace("/v1", f"/_{name}"), data) as response:
            return json.load(response)


@contextmanager
def serving(**behaviour):
    """The fake server, in a process of its own."""
    words = [f"{name}={json.dumps(value)}" for name, value in {"tagged": True, **behaviour}.items()]
    command = [sys.executable, "-m", "tests.fake_openai", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.kill()


def write_texts(folder, count, characters=(400, 1000)):
    rng, words = random.Random(0), " ".join([*samples.TOPICS.values(), samples.FILLER]).split()
    stock = " ".join(rng.choices(words, k=20_000))
    starts = [rng.randrange(100_000) for _ in range(count)]
    texts = [f"{n} {stock[start : start + rng.randint(*characters)]}" for n, start in enumerate(starts)]
    rows = [{"id": f"US{n}", "claims": text} for n, text in enumerate(texts)]
    samples.write_corpus(folder / "corpus.parquet", rows, row_group_size=2048)
    return texts


def audit(out, texts):
    rows = pq.read_table(out, columns=["id", "summary"]).to_pylist()
    ids = {row["id"] for row in rows}
    misfiled = sum(not row["summary"].endswith(tag(PROMPT, texts[int(row["id"][2:])])) for row in rows)
    return {"lost": len(texts) - len(ids), "doubled": len(rows) - len(ids), "misfiled": misfiled}


def run(server, count, characters=(400, 1000), **settings):
    """The server's record, the audit of the table, and when the command began and ended."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        texts = write_texts(folder, count, characters)
        settings = SummarizeSettings(backend="openai", base_url=server.url, **settings)
        began = time.time()
        with suppress(Stopped):
            summarize(folder / "corpus.parquet", folder / "out", settings, [("claims", "patent")])
        ended = time.time()
        return server.call("record"), audit(folder / "out", texts), (began, ended)


def refused(record):
    return f"{len(record['refused']) / (len(record['refused']) + len(record['billed'])):.2%}"


def pacing(kind, limits, characters, arguments):
    for workers, given in product(arguments.workers, [True, False]):
        with serving(**SLOW, **limits) as server:
            record, rows, _ = run(
                server, 50 * arguments.seconds, characters, workers=workers, **(limits if given else {})
            )
        billed = record["billed"]
        minutes = (billed[-1]["time"] - billed[0]["time"]) / 60
        sent = sum(entry["charge"] if kind == "tpm" else 1 for entry in billed[:-1])
        used = f"{sent / minutes / limits[kind]:.1%}"
        yield {"workers": workers, "given": given, "used": used, "refused": refused(record), **rows}


def requests(arguments):
    return pacing("rpm", {"rpm": 3000, "tpm": 10_000_000}, (400, 1000), arguments)


def tokens(arguments):
    return pacing("tpm", {"rpm": 10_000, "tpm": 1_600_000}, (1000, 3000), arguments)


def halving(_):
    with serving(**SLOW, rpm=3000) as server:

        def halve():
            while not server.call("record")["billed"]:
                time.sleep(0.2)
            time.sleep(12)
            server.call("configure", {"rpm": 1500})

        threading.Thread(target=halve, daemon=True).start()
        record, rows, _ = run(server, 1000, workers=4)
    late = record["billed"][-200:]
    yield {
        "refused": refused(record),
        "rpm_at_the_end": round(199 * 60 / (late[-1]["time"] - late[0]["time"])),
        **rows,
    }


def budget(_):
    with serving(**SLOW) as server:
        record, _, _ = run(server, 10_000, (2000, 8000), workers=4, budget=0.5)
    dollars, times = (
        sum(entry["dollars"] for entry in record["billed"]),
        [e["time"] for e in record["billed"]],
    )
    peak = max(sum(start <= other < start + 1 for other in times) for start in times[::20])
    yield {
        "budget": 0.5,
        "billed": round(dollars, 5),
        "used": f"{dollars / 0.5:.2%}",
        "peak_per_second": peak,
    }


def speed(arguments):
    """Both rates run from the first request until the replies are stored and returned to the caller."""
    with serving(latency=[0.05, 0.05]) as server:
        record, rows, (began, ended) = run(server, arguments.requests)
    ours = arguments.requests / (ended - record["billed"][0]["time"])
    yield {
        "client": "patray",
        "per_second": round(ours),
        "start_up_s": round(record["billed"][0]["time"] - began),
        **rows,
    }
    for concurrency in (64, 225) if arguments.peer else ():
        with serving(latency=[0.05, 0.05]) as server, tempfile.TemporaryDirectory() as scratch:
            texts = write_texts(Path(scratch), arguments.requests // 5)
            Path(scratch, "texts.json").write_text(json.dumps(texts))
            command = [arguments.peer, "-c", PEER, server.url, scratch, PROMPT, str(concurrency)]
            ended = float(subprocess.check_output(command).split()[-1])
            theirs = len(texts) / (ended - server.call("record")["billed"][0]["time"])
        name = f"lm-deluge, {concurrency} at once"
        yield {"client": name, "per_second": round(theirs), "patray_times_faster": round(ours / theirs, 2)}


def main():
    cases = {case.__name__: case for case in (requests, tokens, halving, budget, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--seconds", type=int, default=40)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--requests", type=int, default=15_000)
    parser.add_argument("--peer")
    arguments = parser.parse_args()
    for name in arguments.cases:
        for result in cases[name](arguments):
            print(json.dumps({"case": name, **result}), flush=True)


if __name__ == "__main__":
    main()
