"""Time per patent and peak memory of each command, at one size and at ten times that.

    python -m benchmarks.scale [--patents 26000] [--stages summarize encoder best]

Patents are short and generated, the summarizer is a loopback server, and the encoder is tiny. Each command
runs in a process of its own. A ratio above 1 means that the larger corpus cost more.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests import samples

PART = 13_000


def measure(*arguments):
    """Seconds, and the peak resident megabytes of the driver and of any training worker."""
    start, peaks = time.perf_counter(), {"driver_mb": 0, "trainer_mb": 0}
    with tempfile.TemporaryFile("w+") as log:
        command = subprocess.Popen(
            [sys.executable, "-m", "patray", *map(str, arguments)], stdout=log, stderr=log
        )
        driver = psutil.Process(command.pid)
        while command.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                trainers = [
                    p for p in driver.children(recursive=True) if p.name().startswith("ray::RayTrain")
                ]
                for key, process in [("driver_mb", driver), *(("trainer_mb", p) for p in trainers)]:
                    highest = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                    peaks[key] = max(peaks[key], int(highest) // 1024)
            time.sleep(0.25)
        if command.returncode:
            log.seek(0)
            sys.exit(log.read())
    return {"seconds": round(time.perf_counter() - start, 1)} | {key: mb for key, mb in peaks.items() if mb}


def commands(stages, folder, corpus, encoder, url):
    if "summarize" in stages:
        hosted = ["--backend", "openai", "--base-url", url, "--field", "claims", "--budget", 1000]
        yield "summarize", ["summarize", corpus, "--out", folder / "summaries", *hosted]
    methods = {
        "encoder": ["--encoder", encoder, "--epochs", 1],
        "best": ["--embedder", encoder, "--input", "title+abstract", "--input", "claims"],
    }
    for method in (method for method in methods if method in stages):
        yield (
            f"train {method}",
            ["train", corpus, "--out", folder / method, "--method", method, *methods[method]],
        )
        yield f"predict {method}", ["predict", folder / method, corpus, "--out", folder / f"{method}.parquet"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--patents", type=int, default=26_000)
    parser.add_argument("--stages", nargs="+", default=["summarize", "encoder", "best"])
    options = parser.parse_args()
    server = subprocess.Popen([sys.executable, "-m", "tests.fake_openai"], stdout=subprocess.PIPE, text=True)
    results = {}
    try:
        url = server.stdout.readline().strip()
        with tempfile.TemporaryDirectory() as scratch:
            encoder = samples.write_encoder(Path(scratch, "encoder"), num_hidden_layers=2)
            for count in (options.patents, 10 * options.patents):
                corpus = Path(scratch, str(count), "corpus")
                for start in range(0, count, PART):
                    rows = samples.patents(min(PART, count - start), seed=start, start=start, words=6)
                    samples.write_corpus(corpus / f"{start:08}.parquet", rows)
                for name, arguments in commands(options.stages, corpus.parent, corpus, encoder, url):
                    results.setdefault(name, []).append(measure(*arguments))
                    print(count, name, results[name][-1], file=sys.stderr, flush=True)
    finally:
        server.kill()
    for name, (small, large) in results.items():
        ratios = {key: round(large[key] / small[key] / (10 if key == "seconds" else 1), 2) for key in small}
        print(json.dumps({"command": name, "small": small, "large": large, "ratios": ratios}))


if __name__ == "__main__":
    main()
