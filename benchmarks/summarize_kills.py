"""Kill the driver, a worker or the limiter at random moments, and audit the table against the bill.

python -m benchmarks.summarize_kills [--kills 20]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.summarize import audit, serving, write_texts

TITLES = {"worker": "ray::MapWorker", "limiter": "ray::Limiter"}
LATENCY_S = 0.5


def find(driver, target):
    if target == "driver":
        return [driver]
    found = []
    for process in driver.children(recursive=True):
        with suppress(psutil.Error):
            if TITLES[target] in " ".join(process.cmdline()[:1]):
                found.append(process)
    return found


def is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    count, rng = parser.parse_args().kills, random.Random(0)
    kills, started, outlived = [], [], []
    with tempfile.TemporaryDirectory() as scratch, serving(latency=[0.1, LATENCY_S]) as server:
        folder = Path(scratch)
        texts = write_texts(folder, 400 * count)
        command = [
            sys.executable,
            "-m",
            "patray",
            "summarize",
            f"{folder}/corpus.parquet",
            "--backend",
            "openai",
        ]
        command += ["--out", f"{folder}/out", "--base-url", server.url]
        driver = None
        for target in rng.sample((["driver", "worker", "limiter"] * count)[:count], k=count):
            if driver is None:
                options = ["--rpm", "3000", "--workers", str(rng.randint(1, 3))]
                driver = psutil.Popen([*command, *options], stdout=subprocess.DEVNULL)
            # The moment is drawn once requests flow again, so that each kill has something to lose.
            seen = len(server.call("record")["billed"])
            while len(server.call("record")["billed"]) == seen or not find(driver, target):
                assert driver.poll() is None, "the run ended by itself"
                time.sleep(0.5)
            time.sleep(rng.uniform(0, 4))
            started += driver.children(recursive=True)
            workers, killed = find(driver, "worker"), time.time()
            rng.choice(find(driver, target)).kill()
            if target == "driver":  # Its workers go on buying and storing until Ray ends them.
                while any(map(is_alive, workers)):
                    time.sleep(0.05)
                outlived.append(time.time() - killed)
            kills.append((time.time(), target))
            if target != "worker":
                assert driver.wait() == (3 if target == "limiter" else -9)
                driver = None
        if driver:
            assert driver.wait() == 0
        subprocess.run([*command, "--workers", "2"], check=True, stdout=subprocess.DEVNULL)
        billed, rows = server.call("record")["billed"], audit(folder / "out", texts)
    for process in started:
        with suppress(psutil.Error):
            process.kill()
    last = {entry["tag"]: entry for entry in billed}
    wasted = [entry["time"] for entry in billed if last[entry["tag"]] is not entry]
    # A request that a killed worker had already let go can arrive just after the kill.
    ages = [min((at - sent for at, _ in kills if at - sent > -1), default=float("inf")) for sent in wasted]
    again = {"bought_again": len(wasted), "oldest_s_before_its_kill": round(max(ages, default=0), 2)}
    again["workers_outlived_the_driver_s"] = round(max(outlived, default=0), 2)
    print(json.dumps({"kills": Counter(target for _, target in kills), "rows": len(texts), **rows, **again}))


if __name__ == "__main__":
    main()
