"""How far the work in a folder has got."""

from typing import Any

from patray.artifacts import MANIFEST, Location, Place
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.experiment.record import RECORD, Record
from patray.experiment.subset import split_sizes
from patray.summarize.reader import Summaries


def status(place: Place) -> dict[str, Any]:
    """What is done, failed, spent and left in any patray folder, even while its command runs."""
    folder = Location.of(place)
    if not folder.is_dir() or not (folder / MANIFEST).exists():
        raise UsageError(f"{folder} {'is not a patray folder' if folder.exists() else 'does not exist'}")
    kind = (folder / MANIFEST).read_json()["kind"]
    found: dict[str, Any] = {"folder": str(folder), "kind": kind}
    if kind == "summaries":
        return found | Summaries.open(folder).status()
    if kind == "corpus":
        corpus = Corpus.open(folder)
        return found | {"patents": corpus.rows, "splits": split_sizes(corpus)}
    if kind != "run":
        files = [
            folder.at(info.path) for info in folder.list(recursive=True) if info.base_name == "progress.json"
        ]
        return found | {
            "finished": "card" in (folder / MANIFEST).read_json(),
            "reached": [f.read_json() for f in files],
        }
    record = Record.open(folder) if (folder / RECORD).exists() else None
    store = folder / "summaries"
    if record and record.facts["summaries_folder"]:
        store = Location.of(record.facts["summaries_folder"])
    return found | {
        "summaries": Summaries.open(store).status() if (store / MANIFEST).exists() else None,
        "trainings": record.status() if record else None,
        "report": str(folder / "report.html") if (folder / "report.html").exists() else None,
    }
