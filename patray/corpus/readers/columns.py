"""Recognising a table by its header: which column holds what, in exports and in users' own tables."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from patray.corpus.record import FURTHER_FIELDS, MAIN_FIELDS, Unreadable
from patray.corpus.settings import PrepareSettings

# The earlier name wins where a table has several. Case, spaces and punctuation do not count.
_USUAL_NAMES = {
    "id": "id, publication_number, display_key, patent_id, patent_number, patent_no, publication_no, pub_no, "
    "pub_number, pub_num, pn, ucid, pgpub_id, document_id, doc_id, document_number, doc_number, identifier, "
    "patent, publication, docket, docket_number, application_number, number",
    "title": "title, patent_title, invention_title, title_localized, title_en, english_title, ti",
    "abstract": "abstract, patent_abstract, abstract_text, abstract_localized, abstract_en, ab",
    "claims": "claims, claim_text, claims_text, claims_localized, patent_claims, claims_en, claim, "
    "first_claim",
    "description": "description, full_description, description_localized, specification, detail_desc, "
    "description_text, detailed_description, text",
    "detailed": "detail_desc, description_text, detailed_description",
    "brief_summary": "brief_summary, summary_text, summary",
    "background": "background",
    "fig_desc": "fig_desc, draw_desc_text",
    "cpc": "cpc, cpcs, cpc_labels, cpc_classifications, cpc_classification, cpc_codes, cpc_code, "
    "cpc_symbols, cpc_classes, cpc_subgroup, cpc_group, cpc_subclasses, cpc_subclass, cpc_class, cpc_label",
    "main_cpc": "main_cpc_label, main_cpc",
    "ipc": "ipc, ipcs, ipcr, ipcr_labels, ipc_labels, ipcr_classifications, ipc_classifications, "
    "ipc_classification, ipc_codes, ipc_code, ipc_symbols, ipc_classes, ipc_subgroup, ipc_subclasses, "
    "ipc_subclass, ipc_class, ipc_label",
    "main_ipc": "main_ipc, main_ipcr_label, main_ipc_label, ipc_main, primary_ipc",
    "labels": "labels, label, classes, class, classifications, classification, symbols, symbol, codes, code, "
    "subclasses, subclass, subgroup",
    "date": "date, publication_date, date_published, patent_date, pub_date, published, grant_date",
    "split": "split, subset, partition, set",
    "kind": "kind, kind_code, wipo_kind",
    "country": "jurisdiction, country_code, country",
    "language": "language, lang",
    "family": "family_id, family_number, simple_family_id, docdb_family_id, family",
    "application": "application_number",
    "priorities": "priority_numbers",
    "grant": "patent_number",
    "lens_id": "lens_id",
    "lens_family": "simple_family_members",
    "link": "result_link",
    "withdrawn": "withdrawn",
    "sequence": "claim_sequence, cpc_sequence, ipc_sequence",
}
IPC_PARTS = ("section", "ipc_class", "subclass", "main_group", "subgroup")
_TEXTS = (*MAIN_FIELDS, *FURTHER_FIELDS)
_LABELS = ("cpc", "main_cpc", "ipc", "main_ipc", "labels")
# Columns that only PatentsView and USPTO-70k have. Their ids are US numbers without the country.
_US_TABLES = (
    "patent_title, patent_abstract, claim_sequence, cpc_sequence, ipc_sequence, description_length, "
    "summary_text, draw_desc_text, detail_desc, pgpub_id"
)


def fold(name: object) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


_CANDIDATES = {meaning: [fold(name) for name in names.split(",")] for meaning, names in _USUAL_NAMES.items()}


@dataclass(frozen=True)
class Layout:
    """Where a table keeps what."""

    places: dict[str, int]
    """A meaning, such as "id" or "claims" -> the column's position."""
    names: tuple[str, ...]
    """The folded header."""
    texts: tuple[str, ...]

    @staticmethod
    def of(header: Iterable[object], settings: PrepareSettings) -> "Layout":
        names = tuple(fold(name) for name in header)
        chosen = {
            key: names.index(fold(name)) for key, name in settings.columns.items() if fold(name) in names
        }
        free = {name: names.index(name) for name in names if names.index(name) not in chosen.values()}
        places = {}
        for meaning, candidates in _CANDIDATES.items():
            if name := next((name for name in candidates if name in free), None):
                places[meaning] = free[name]
        # A serial number called "id" beside a publication number is not the patent's id.
        if "id" in free and "publicationnumber" in free:
            places["id"] = free["publicationnumber"]
        if "ipcsequence" in names and all(fold(part) in names for part in IPC_PARTS):
            places = {key: places[key] for key in ("id", "sequence") if key in places}
            places |= {part: names.index(fold(part)) for part in IPC_PARTS}
        if "description" in chosen:
            places.pop("detailed", None)
        elif settings.description == "detailed" and "detailed" in places:
            places["description"] = places["detailed"]
        places |= chosen
        if "cpc" in places or "ipc" in places:
            places = {key: place for key, place in places.items() if key != "labels" or key in chosen}
        # Alone, a column called "summary" is the user's word for the abstract.
        if "abstract" not in places and "summary" in free and places.get("brief_summary") == free["summary"]:
            places["abstract"] = places.pop("brief_summary")
        texts = [key for key in places if key in _TEXTS or (key in chosen and key not in _CANDIDATES)]
        return Layout(places, names, tuple(texts))

    @property
    def has_labels(self) -> bool:
        return any(key in self.places for key in (*_LABELS, "main_group"))

    @property
    def is_usable(self) -> bool:
        """An id, and something to say about it."""
        return "id" in self.places and bool(self.texts or self.has_labels or "split" in self.places)

    @property
    def is_uspto_70k(self) -> bool:
        return {"patentid", "labels"} <= set(self.names) and bool({"title", "abstract"} & set(self.names))

    @property
    def has_us_numbers(self) -> bool:
        return self.is_uspto_70k or any(fold(name) in self.names for name in _US_TABLES.split(","))

    def refusal(self, header: Iterable[object]) -> Unreadable:
        shown = ", ".join([str(name).strip()[:30] for name in header if name and str(name).strip()][:12])
        if "id" not in self.places:
            return Unreadable("no id column", f"name it with --column id=NAME; the columns are {shown}")
        return Unreadable(
            "no text or label column", f"name one, as in --column abstract=NAME; the columns are {shown}"
        )
