"""The paper's own figures, where a run departs from it, and how its silences were read."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

from patray.classify.encoder.settings import PAPER_ENCODER, EncoderSettings
from patray.experiment.record import Condition, Record

# Releases of a data set differ by a few patents; anything further off is another corpus.
_SIZE_TOLERANCE = 0.02


@cache
def figures() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("published.toml").read_text("utf-8"))


def published(record: Record) -> dict[str, Any]:
    """The figures for the data set that the recipe names; none unless the corpus has that set's shape."""
    data = figures().get(record.facts["paper"] or "", {})
    sizes = record.facts["corpus"]["splits"]
    alike = all(
        abs(sizes[split] / size - 1) <= _SIZE_TOLERANCE for split, size in data.get("sizes", {}).items()
    )
    return data if alike else {}


def departures(record: Record, conditions: Sequence[Condition], tuned: bool = True) -> list[str]:
    """One note on how these conditions differ from the paper's, or none. `tuned` includes the training."""
    facts, data, found = record.facts, published(record), []
    if not data:
        total = sum(facts["corpus"]["splits"].values())
        found.append(f"the corpus is {total:,} patents from {facts['corpus']['source']}")
    summarizers = {str(part.model) for condition in conditions for part in condition.input.summarized}
    if others := sorted(summarizers - {figures()["summarizer"]}):
        found.append(f"summaries are by {', '.join(others)}, not {figures()['summarizer']}")
    if tuned:
        encoders = {condition.classifier for condition in conditions if not condition.is_linear}
        if others := sorted(encoders - {PAPER_ENCODER, "roberta-base"}):
            found.append(f"it uses {', '.join(others)} where the paper has roberta-base")
        recipe = EncoderSettings().model_dump(exclude={"name", "reuse"})
        found += [
            f"{key} is {facts['encoder'][key]}" for key in recipe if facts["encoder"][key] != recipe[key]
        ]
        if len(facts["sweep"]["seeds"]) != 5:
            found.append(f"there are {len(facts['sweep']['seeds'])} seeds, not 5")
    notes = [f"Unlike the paper, {'; '.join(found)}."] if found else []
    return notes + ([data["note"]] if "note" in data else [])


def readings(record: Record) -> list[tuple[str, str]]:
    """Each question that the paper leaves open, with the answer that this run took."""
    encoder, sweep = record.facts["encoder"], record.facts["sweep"]
    epoch = "The last." if encoder["keep"] == "last" else "The one with the best validation micro hF1."
    threshold = (
        f"Fixed at {sweep['threshold']}."
        if sweep["threshold"]
        else "For each run, the one of 0.1 to 0.9 with the best validation micro hF1."
    )
    return [
        ("Label counts", "Counted in the corpus, since the paper and the data's authors disagree."),
        ("Sampling", "Seeded and repeatable; the ids are in the run's corpus and score files."),
        (
            "Original text",
            "FIELD:100 is the first 100 words, split at white space. Other texts are whole, up to "
            f"{encoder['max_tokens']} tokens. No title is added.",
        ),
        (
            "Long input to the summarizer",
            "The start is kept, with room for the reply. For hosted models, four characters are a token.",
        ),
        ("Summary length", "Not trimmed to 100 words. Summaries are made once and shared by all seeds."),
        (
            "Missing text",
            "A patent that lacks any input, or whose summary failed, is left out of every condition.",
        ),
        ("ROUGE", "F-measure against the abstract, lower case, no stemming, whole-text common subsequence."),
        ("BERTScore", "Against the abstract, with no rescaling and no IDF weights."),
        (
            "Head and loss",
            "Pooler, dropout and one linear layer; unweighted cross-entropy; Adam at a constant rate.",
        ),
        (
            "Frozen layers",
            "Run at every step, with dropout." if encoder["reuse"] == "off" else "Run once, without dropout.",
        ),
        ("Epoch", epoch),
        ("Threshold", threshold),
        (
            "No score above the threshold",
            "The patent gets its best label." if sweep["at_least_one"] else "The patent gets no label.",
        ),
        ("Labels unseen in training", "They count as misses."),
        (
            "Subgroups",
            "Those with seven or more training patents; other patents are dropped from every split.",
        ),
        (
            "Macro averages",
            "Over the training labels, with their ancestors for hF1. Columns marked 'present' leave out "
            "labels that no test patent has. The paper's macro figures do not reconcile with each other, so "
            "judge a reproduction by the micro ones.",
        ),
        ("hAcc", "The share of the five-level path that is right."),
        ("Significance", "Two-sided Welch tests over seeds, uncorrected."),
    ]
