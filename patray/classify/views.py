"""The views that a classifier has of a patent, and how much each one counts."""

import re
from collections.abc import Iterator, Sequence

from patray.classify.inputs import Input
from patray.settings import Settings

FIELDS = ("title", "abstract", "claims", "description", "brief_summary", "background")
OPENING_WORDS = 400

# Weight among the words, weight of the opening's words, weight among the embeddings, and tokens embedded.
_ROLES = {
    "title": (0.5, 0.0, 0.5, 48),
    "claims": (0.5, 0.0, 0.4, 64),
    "description": (1.5, 0.7, 1.2, 128),
    "brief_summary": (1.0, 0.7, 1.2, 128),
    "background": (0.7, 0.5, 1.0, 128),
}
_OTHER_ROLE = (0.5, 0.0, 0.7, 128)

_FORMALITY = re.compile(
    r"\bclaim(?:s|ing|ed)?\b.{0,40}\b(?:priority|benefit)|\b(?:continuation|divisional|provisional)\b"
    r"|\bnational (?:stage|phase)|\bby reference\b|\bgovernment (?:support|has|may)|\bsequence listing\b"
    r"|\bcopyright\b|\bthis application is\b|\bfiled\b.{0,30}\b(?:19|20)\d\d\b",
    re.IGNORECASE,
)
_SENTENCE_BREAK = re.compile(r"(?<=[a-z)]\.) (?=[A-Z\[])")
_CLAIM_NUMBER = re.compile(r"(?:[\d\s.,–-]{1,40}\((?:cancell?ed|deleted)\)[\s.]*)*[\d\s.]*", re.IGNORECASE)
_SEARCHED_CHARACTERS = 20_000
_LONGEST_PARAGRAPH = 3000
_HEADING_WORDS = 6
_TITLE_WORDS = 25
_ABSTRACT_WORDS = 400


class View(Settings):
    """One input with its weights. A model stores them, so that later defaults do not change it."""

    input: Input
    word_weight: float
    opening_weight: float
    meaning_weight: float
    tokens: int

    @staticmethod
    def of(input: Input) -> "View":
        first, *others = input.parts
        role = _OTHER_ROLE if others or first.prompt else _ROLES.get(first.field, _OTHER_ROLE)
        return View(
            input=input, word_weight=role[0], opening_weight=role[1], meaning_weight=role[2], tokens=role[3]
        )

    @property
    def name(self) -> str:
        return self.input.name

    def passage(self, text: str) -> str:
        """The text from where it starts to say what the invention is."""
        if self.opening_weight:
            return opening(text)
        number = _CLAIM_NUMBER.match(text) if self.name == "claims" else None
        return text[number.end() :] if number else text


def opening(description: str) -> str:
    """A description's first words on the field and background, past headings and priority claims."""
    start = description[:_SEARCHED_CHARACTERS]
    words: list[str] = []
    for paragraph in _paragraphs(start):
        own = paragraph.split()
        if len(own) > _HEADING_WORDS and not paragraph.isupper() and not _FORMALITY.search(paragraph):
            words += own
        if len(words) >= OPENING_WORDS:
            break
    return " ".join((words or start.split())[:OPENING_WORDS])


def _paragraphs(text: str) -> Iterator[str]:
    """Exports often lose the line breaks, and then sentences have to serve."""
    for line in text.splitlines():
        yield from _SENTENCE_BREAK.split(line) if len(line) > _LONGEST_PARAGRAPH else [line]


def likely_selections(views: Sequence[View]) -> list[tuple[str, ...]]:
    """The sets of views that new patents tend to come with, the whole set first."""
    names = tuple(view.name for view in views)
    plain = tuple(view.name for view in views if not view.input.summarized)
    selections = [names, *(plain[:count] for count in range(len(plain), 0, -1))]
    selections += [(name,) for name in names]
    selections += [tuple(name for name in plain if name != lacking) for lacking in plain]
    for selection in selections[1:]:
        fields = {part.field for view in views if view.name in selection for part in view.input.parts}
        summaries = [v.name for v in views if v.input.summarized and v.input.parts[0].field in fields]
        selections.append(tuple(name for name in names if name in selection or name in summaries))
    return [selection for selection in dict.fromkeys(selections) if selection]


def closest_selection(
    present: Sequence[str], selections: Sequence[Sequence[str]], views: Sequence[View]
) -> int:
    """The position of the selection that differs least from the views that a patent has."""
    weights = {view.name: view.word_weight + view.meaning_weight for view in views}
    gaps = [sum(weights[name] for name in sorted({*present} ^ {*selection})) for selection in selections]
    return gaps.index(min(gaps))


def field_for(text: str, fields: Sequence[str]) -> str:
    """Which of a model's fields a pasted text is most like."""
    words = len(text.split(None, _ABSTRACT_WORDS))
    if words <= _TITLE_WORDS:
        likely = ["title", "abstract"]
    elif re.match(r"\s*1\s?[.)]\s", text):
        likely = ["claims", "abstract"]
    else:
        likely = ["abstract", "claims"] if words <= _ABSTRACT_WORDS else ["description", "claims", "abstract"]
    others = sorted(fields, key=lambda field: field == "title")
    return next(field for field in [*likely, *others] if field in fields)
