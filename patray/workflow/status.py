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
    manifest = (folder / MANIFEST).read_json()
    read = {"corpus": _corpus, "summaries": _summaries, "model": _model, "run": _run}[manifest["kind"]]
    return {"folder": str(folder), "kind": manifest["kind"], **read(folder, manifest)}


def _corpus(folder: Location, manifest: dict[str, Any]) -> dict[str, Any]:
    if "files" not in manifest:
        return {"finished": False}
    corpus, skipped = Corpus.open(folder), manifest["result"]["skipped"]
    return {"finished": True, "patents": corpus.rows, "splits": split_sizes(corpus), "skipped": skipped}


def _summaries(folder: Location, _: dict[str, Any]) -> dict[str, Any]:
    return Summaries.open(folder).status()


def _model(folder: Location, manifest: dict[str, Any]) -> dict[str, Any]:
    files = [
        folder.at(info.path) for info in folder.list(recursive=True) if info.base_name == "progress.json"
    ]
    return {"finished": "card" in manifest, "reached": [file.read_json() for file in files]}


def _run(folder: Location, manifest: dict[str, Any]) -> dict[str, Any]:
    record = Record.open(folder) if (folder / RECORD).exists() else None
    # A run that shares its summaries names their folder in its manifest, or else in its record.
    shared = manifest.get("summaries") or (record.facts.get("summaries_folder") if record else None)
    parts = {"corpus": folder / "corpus", "summaries": Location.of(shared or folder / "summaries")}
    return {
        **{name: status(part) if (part / MANIFEST).exists() else None for name, part in parts.items()},
        "trainings": record.status() if record else None,
        "report": str(folder / "report.html") if (folder / "report.html").exists() else None,
    }
