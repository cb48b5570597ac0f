"""How `prepare` scales: a weekly-style file beside a bare lxml parse, and many one-patent files.

    python benchmarks/prepare.py weekly [--sample FOLDER] [--megabytes 100 1000]
    python benchmarks/prepare.py files [--counts 10000 100000]

Each size runs in a fresh process with its own Ray. `--sample` names a folder of real USPTO XML, whose
documents are repeated under new numbers; without it, documents are generated.
"""

import argparse
import itertools
import json
import multiprocessing
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from lxml import etree

DECLARATION = b"<?xml "


def words(rng, count):
    return " ".join(f"{rng.getrandbits(rng.randint(4, 16)):x}ing" for _ in range(count))


def generated_grant(rng):
    def paragraph():
        return f"<p>{words(rng, 40)} <b>12</b> {words(rng, 40)} <figref>FIG. 1</figref></p>\n"

    citations = "<us-citation><country>US</country><doc-number>1</doc-number></us-citation>\n" * 200
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<us-patent-grant lang="EN"><us-bibliographic-data-grant>'
        "<publication-reference><document-id><doc-number>1</doc-number><kind>B2</kind><date>20200107</date>"
        "</document-id></publication-reference><classification-ipc><main-classification>G06F015/00"
        f"</main-classification></classification-ipc><invention-title>{words(rng, 6)}</invention-title>"
        f"{citations}</us-bibliographic-data-grant><abstract>{paragraph()}</abstract>"
        f"<description>{''.join(paragraph() for _ in range(120))}</description>"
        f"<claims>{f'<claim><claim-text>{words(rng, 50)}</claim-text></claim>' * 20}</claims>"
        "</us-patent-grant>\n"
    ).encode()


def write_weekly(path, megabytes, sample):
    if sample:
        pieces = (
            piece for file in sorted(sample.rglob("*.xml")) for piece in file.read_bytes().split(DECLARATION)
        )
        patents = (piece for piece in pieces if b"<us-bibliographic-data" in piece)
        documents = [DECLARATION + piece for piece in patents if piece.startswith(b"version")]
    else:
        documents = [generated_grant(random.Random(seed)) for seed in range(100)]
    with path.open("wb") as file:
        for number, document in enumerate(itertools.cycle(documents), 7_000_000):
            file.write(re.sub(rb"<doc-number>\w+", b"<doc-number>%d" % number, document, count=1))
            if file.tell() >= megabytes * 1e6:
                break
    return number - 7_000_000 + 1


def write_files(folder, count):
    """CLEF-IP's shape: two kinds of each patent in a folder of their own, four levels down."""
    rng = random.Random(0)
    texts = [words(rng, 300) for _ in range(100)]
    for index in range(count):
        number, kind = f"{1_000_000 + index // 2}", ("A1", "B1")[index % 2]
        leaf = folder / "EP" / "000001" / number[1:3] / number[3:5] / number[5:]
        leaf.mkdir(parents=True, exist_ok=True)
        field = ("abstract", "description")[index % 2]
        (leaf / f"EP-{number}-{kind}.xml").write_text(
            f'<patent-document ucid="EP-{number}-{kind}" lang="EN" date="200{index % 2}0105" '
            f'family-id="{number}">'
            "<bibliographic-data><technical-data><classifications-ipcr><classification-ipcr>"
            "A63B  69/00        20060101A I20051008RMEP</classification-ipcr></classifications-ipcr>"
            f'<invention-title lang="EN">Aid {number}</invention-title></technical-data></bibliographic-data>'
            f'<{field} lang="EN"><p>{number} {rng.choice(texts)}</p></{field}></patent-document>'
        )


def bare_parse(path):
    """Seconds for one process to cut the file at its declarations and build each tree."""
    parser, rest = etree.XMLParser(resolve_entities=False), b""
    started = time.perf_counter()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            *documents, rest = (rest + block).split(DECLARATION)
            for document in filter(None, documents):
                etree.fromstring(DECLARATION + document, parser)
    etree.fromstring(DECLARATION + rest, parser)
    return time.perf_counter() - started


def parse_on_all_cores(path):
    """How many times one process's work the machine does when every core does the bare parse."""
    cores = psutil.cpu_count()
    with multiprocessing.Pool(cores) as pool:
        return cores * bare_parse(path) / max(pool.map(bare_parse, [path] * cores, chunksize=1))


def run_prepare(source, out):
    """In the child: start Ray, then prepare over it, whatever the input's size."""
    started = time.perf_counter()
    from patray import runtime
    from patray.corpus import pipeline

    pipeline.IN_PROCESS_BYTES = 0
    runtime.connect()
    connected = time.perf_counter()
    result = pipeline.prepare([source], out)
    seconds = {"ray_start_s": connected - started, "prepare_s": time.perf_counter() - connected}
    print(json.dumps(seconds | {"patents": result.patents, "skipped": result.skipped}))


def measure(source, out):
    """Run `prepare` in a child. Memory is the peak, over it and all of Ray, of private resident bytes."""
    child = subprocess.Popen([sys.executable, __file__, "child", source, out], stdout=subprocess.PIPE)
    peaks = {"peak_mb": 0, "driver_peak_mb": 0}

    def watch():
        while child.poll() is None:
            try:
                driver = psutil.Process(child.pid)
                sizes = [process.memory_info() for process in [driver, *driver.children(recursive=True)]]
            except psutil.Error:
                continue
            private = [(size.rss - getattr(size, "shared", 0)) / 1e6 for size in sizes]
            peaks["peak_mb"] = max(peaks["peak_mb"], sum(private))
            peaks["driver_peak_mb"] = max(peaks["driver_peak_mb"], private[0])
            time.sleep(0.5)

    threading.Thread(target=watch, daemon=True).start()
    return json.loads(child.communicate()[0]) | peaks


def report(figures):
    print(json.dumps({key: round(value, 2) for key, value in figures.items()}), flush=True)
    return figures


def weekly(scratch, options):
    runs = []
    for megabytes in options.megabytes:
        path = scratch / f"ipg{megabytes}.xml"
        documents = write_weekly(path, megabytes, options.sample)
        run = {"megabytes": megabytes, "lxml_s": bare_parse(path)} | measure(path, scratch / f"{megabytes}")
        run["lxml_s"] = (
            run["lxml_s"] + bare_parse(path)
        ) / 2  # Before and after, as the machine's load moves.
        assert run["patents"] == documents
        run["rate_vs_lxml"] = run["lxml_s"] / run["prepare_s"]
        run["rate_vs_lxml_with_ray_start"] = run["lxml_s"] / (run["prepare_s"] + run["ray_start_s"])
        runs.append(report(run))
    speedup = parse_on_all_cores(scratch / f"ipg{options.megabytes[0]}.xml")
    report(
        {"peak_memory_ratio": runs[-1]["peak_mb"] / runs[0]["peak_mb"], "lxml_speedup_on_all_cores": speedup}
    )


def files(scratch, options):
    runs = []
    for count in options.counts:
        write_files(scratch / f"in-{count}", count)
        run = {"files": count} | measure(scratch / f"in-{count}", scratch / f"{count}")
        assert run["patents"] == count // 2
        runs.append(report(run | {"ms_per_file": 1e3 * run["prepare_s"] / count}))
    report({"cost_per_file_ratio": runs[-1]["ms_per_file"] / runs[0]["ms_per_file"]})


def main():
    if sys.argv[1:2] == ["child"]:
        return run_prepare(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=["weekly", "files"])
    parser.add_argument("--sample", type=Path)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="patray-benchmark-") as scratch:
        return {"weekly": weekly, "files": files}[options.case](Path(scratch), options)


if __name__ == "__main__":
    main()
