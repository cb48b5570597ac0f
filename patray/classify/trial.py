"""One classifier of one input, trained once for each seed, and the folder that holds its results."""

from dataclasses import dataclass
from typing import Any

from patray.artifacts import Location
from patray.classify.examples import Examples
from patray.classify.inputs import Input
from patray.evaluate.assess import Judge


@dataclass(frozen=True)
class Trial:
    examples: Examples
    input: Input
    judge: Judge
    seeds: tuple[int, ...]
    folder: Location

    def run_folder(self, seed: int) -> Location:
        return self.folder / f"seed-{seed}"

    def result(self, seed: int) -> dict[str, Any]:
        return (self.run_folder(seed) / "result.json").read_json()

    def unfinished(self) -> list[int]:
        return [seed for seed in self.seeds if not (self.run_folder(seed) / "result.json").exists()]

    def progress(self) -> tuple[float, str]:
        """The share that is done of what the present attempt set out to do, and what it is doing."""
        try:
            state = (self.folder / "progress.json").read_json()
        except FileNotFoundError:
            return 0.0, ""
        return state["done"], state["note"]
