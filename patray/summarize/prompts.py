"""System messages: the three of Yoshikawa and Krestel (2024, Table 2), or the user's own."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import PurePosixPath

from patray.artifacts import Location, Place, fingerprint
from patray.errors import UsageError

PAPER_PROMPTS = {
    "patent": (
        "You are a patent expert. Summarize the patent document given by the user in 100 words. "
        "Output only the summary."
    ),
    "simple": "Summarize the document given by the user in 100 words. Output only the summary.",
    "elaborate": (
        "You are a patent expert. Summarize the patent document given by the user in 100 words focusing "
        'on an addition to the state of the art. "Addition to the state of the art" means the difference '
        "between the subject matter in a patent document and the collection of all technical subject "
        "matter that has already been placed within public knowledge. Output only the summary."
    ),
}
_MAX_BYTES = 100_000


@dataclass(frozen=True)
class Prompt:
    name: str
    text: str


def load_prompt(source: "Place | Prompt") -> Prompt:
    """One of the paper's prompts by name, or a text file, which is named `STEM-HASH`."""
    if isinstance(source, Prompt):
        return source
    if (name := str(source).lower()) in PAPER_PROMPTS:
        return Prompt(name, PAPER_PROMPTS[name])
    file = Location.of(source)
    if not file.info().is_file:
        raise UsageError(f"unknown prompt '{source}': name a text file or one of {', '.join(PAPER_PROMPTS)}")
    if file.info().size > _MAX_BYTES:
        raise UsageError(f"the prompt {file} is over {_MAX_BYTES:,} bytes")
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise UsageError(f"the prompt {file} is not UTF-8 text; save it as plain UTF-8")
    # What an editor changes on saving must not make a new prompt, which would buy every summary again.
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    text = "\n".join(line.rstrip() for line in text.strip().splitlines())
    if not text:
        raise UsageError(f"the prompt {file} is empty")
    stem = re.sub(r"[^\w.-]+", "_", PurePosixPath(file.name).stem)
    return Prompt(f"{stem}-{fingerprint(text)[:8]}", text)
