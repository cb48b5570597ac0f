"""What each worker does with a job: prepare its share once, then train and score every unfinished seed."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import safetensors.torch
import torch
from scipy import sparse
from torch import Tensor

from patray.artifacts import Location
from patray.classify.encoder.engine import Engine
from patray.classify.encoder.features import Features, Tokenized
from patray.classify.encoder.job import Job
from patray.classify.encoder.loop import Learner
from patray.classify.encoder.network import Tokenizer, load_network
from patray.classify.encoder.shelves import choose_place
from patray.classify.encoder.team import Team
from patray.classify.examples import SPLITS
from patray.errors import PatrayError
from patray.evaluate.assess import Scored
from patray.evaluate.decisions import keep_likely
from patray.hub import model_folder

_PROGRESS_INTERVAL_S = 2


def fine_tune(job: Job, team: Team, finished: Callable[[int], None] = lambda seed: None) -> None:
    """Finish the job, from wherever an earlier attempt left it. Every worker of the team calls this."""
    seeds = team.collect(job.unfinished())[0]
    if not seeds:
        return
    with ThreadPoolExecutor(1) as writer:
        tuner = _Tuner(job, team, len(seeds), writer)
        for seed in seeds:
            tuner.run(seed)
            finished(seed)
    if team.leads:
        (job.folder / "progress.json").delete()


class _Tuner:
    def __init__(self, job: Job, team: Team, seeds: int, writer: ThreadPoolExecutor) -> None:
        self.job, self.team, self._writer = job, team, writer
        self._writing: Future[None] | None = None
        self._clock, self._reported, self._done, self._note = time.monotonic(), 0.0, 0.0, "frozen layers"
        settings, examples = job.settings, job.examples
        folder = model_folder(settings.name)
        self.engine = Engine(load_network(folder, len(examples.labels), settings), examples.task, team.device)
        self._tokenizer = Tokenizer(folder, settings.max_tokens)
        self._patents: dict[str, tuple[list[str], list[tuple[str, ...]]]] = {}
        self.splits = {
            split: Features(self.engine, self._tokenize(split), examples.labels)
            for split in SPLITS
            if examples.count(split)
        }
        self.learner = Learner(self.splits["train"], examples.count("train"), settings, team)

        network = self.engine.network
        tokens = {split: int(features.lengths.sum()) for split, features in self.splits.items()}
        self.place = settings.reuse if network.reusable else "off"
        if self.place == "auto":
            size = sum(tokens.values()) * network.width * self.engine.dtype.itemsize
            self.place = choose_place(size, team.device, team.neighbours)
        # Progress is counted in passes of one token through one layer; training a layer takes three.
        shelved = self.place not in ("off", "recompute")
        self._step_cost = max(3 * (settings.layers - 1), 1) + (0 if shelved else network.frozen_layers)
        self._total = sum(tokens.values()) * network.frozen_layers * shelved
        self._total += tokens["train"] * self._step_cost * settings.epochs * seeds
        for features in self.splits.values():
            features.shelve(self.place, lambda count: self._advance(count * network.frozen_layers))

    def run(self, seed: int) -> None:
        job, learner, folder = self.job, self.learner, self.job.run_folder(seed)
        checkpoint = folder / "checkpoint.safetensors"
        learner.start(seed, list(job.examples.frequencies.values()))
        losses: list[float] = []
        validation: list[float] = []
        best: dict[str, Tensor] = {}
        if checkpoint.exists():
            saved = safetensors.torch.load(checkpoint.read_bytes())
            learner.load(saved)
            losses, validation = saved["log/losses"].tolist(), saved["log/validation"].tolist()
            best = {name.removeprefix("best/"): t for name, t in saved.items() if name.startswith("best/")}
            self._clock -= saved["log/seconds"].item()
            self._done += len(losses) * int(learner.train.lengths.sum()) * self._step_cost
        resumed = len(losses)
        for epoch in range(resumed, job.settings.epochs):
            self._note = f"seed {seed}, epoch {epoch + 1} of {job.settings.epochs}"
            losses.append(learner.epoch(epoch, lambda count: self._advance(count * self._step_cost)))
            if not torch.tensor(losses[-1]).isfinite():
                raise PatrayError(f"training diverged in epoch {epoch + 1}; lower the learning rate")
            if job.settings.keep == "best":
                validation.append(job.judge.validate(self._score("valid"))["valid"]["micro_hF1"])
                if validation[-1] > max(validation[:-1], default=-1):
                    best = learner.snapshot()
            if self.team.leads and epoch + 1 < job.settings.epochs:
                log = {"losses": losses, "validation": validation, "seconds": time.monotonic() - self._clock}
                state = {f"log/{key}": torch.tensor(value, dtype=torch.float64) for key, value in log.items()}
                state |= {f"best/{name}": tensor for name, tensor in best.items()}
                self._save(checkpoint, state | learner.snapshot(optimizer=True))
        if best:
            learner.load(best)
        scored = {split: self._score(split) for split in self.splits if split != "train"}
        if self.team.leads:
            if seed == job.seeds[0]:
                self._save(job.weights(seed), learner.snapshot())
            self._wait()
            facts = {"seed": seed, "losses": losses, "validation": validation, "resumed_after": resumed}
            facts |= {"activations": self.place, "device": self.engine.device.type, "workers": self.team.size}
            result = job.judge.record(folder, scored, seconds=time.monotonic() - self._clock, **facts)
            _write_tensorboard(folder, result)
            checkpoint.delete()
        self.team.collect(None)  # No worker reports a seed as finished before its result is stored.
        self._clock = time.monotonic()

    def _tokenize(self, split: str) -> Iterator[Tokenized]:
        examples, input = self.job.examples, self.job.input
        share = self.team.share(examples.count(split))
        ids, labels = self._patents[split] = [], []
        for batch in examples.batches(split, [input], share.start, share.stop):
            texts = [text for text in batch.texts[input.name] if text is not None]
            if len(texts) < len(batch.ids):
                raise PatrayError(
                    "the corpus or its summaries changed during training; run the command again"
                )
            if split != "train":
                ids += batch.ids
                labels += batch.labels
            yield Tokenized(self._tokenizer(texts), batch.labels)

    def _score(self, split: str) -> Scored:
        features = self.splits[split]
        parts = [sparse.csr_array((0, len(self.job.examples.labels)), dtype="float32")]
        for window in features.windows():
            scores = self.engine.scores(features.lengths[window], lambda part: features.state(window[part]))  # noqa: B023
            parts.append(keep_likely(scores))
        return Scored.join(
            self.team.collect(Scored(*self._patents[split], sparse.vstack(parts, format="csr")))
        )

    def _advance(self, work: float) -> None:
        self._done += work
        if self.team.leads and time.monotonic() - self._reported > _PROGRESS_INTERVAL_S:
            self._reported = time.monotonic()
            state = {"done": min(self._done / max(self._total, 1), 1), "note": self._note}
            self._writer.submit((self.job.folder / "progress.json").write_json, state)

    def _save(self, file: Location, tensors: dict[str, Tensor]) -> None:
        """Write in the background, while the next epoch runs."""

        def write() -> None:
            with file.writing() as draft:
                safetensors.torch.save_file(tensors, draft)

        self._wait()
        self._writing = self._writer.submit(write)

    def _wait(self) -> None:
        if self._writing is not None:
            self._writing.result()


def _write_tensorboard(folder: Location, result: dict[str, Any]) -> None:
    from tensorboardX import SummaryWriter

    with tempfile.TemporaryDirectory() as scratch:
        with SummaryWriter(scratch) as board:
            for tag, key in (("train/loss", "losses"), ("valid/micro_hF1_by_epoch", "validation")):
                for epoch, value in enumerate(result[key], 1):
                    board.add_scalar(tag, value, epoch)
            for name, value in result["valid"].items():
                board.add_scalar(f"valid/{name}", value, len(result["losses"]))
        Location.of(scratch).copy_folder(folder)
