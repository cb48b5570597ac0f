"""Reading a file of patent XML, one document at a time."""

import codecs
import html.entities
import io
import re
from collections.abc import Iterator
from functools import cache

from lxml import etree

from patray.corpus import limits
from patray.corpus.readers import offices
from patray.corpus.readers.reading import Reading, Source, blocks_of
from patray.corpus.readers.xml_split import ROOT, Document, declared_encoding, split_documents
from patray.corpus.readers.xml_text import Element, flatten
from patray.corpus.record import Item, Unreadable

_LAYOUTS = {
    "us-patent-grant": offices.read_uspto,
    "us-patent-application": offices.read_uspto,
    "ep-patent-document": offices.read_epo,
    "patent-document": offices.read_marec,
}
_BEFORE_2005 = {
    "PATDOC": "USPTO grant XML of 2001 to 2004 (pg*.xml)",
    "patent-application-publication": "USPTO application XML of 2001 to 2004 (pa*.xml)",
}
_AMPERSAND = re.compile(rb"&(?!#\w+;|(?:amp|lt|gt|quot|apos);)(?:(\w+);)?")
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def refuse_before_2005(name: str) -> Unreadable:
    return Unreadable("USPTO format from before 2005", f"{name} is not read; use files from 2005 on")


def read_xml(source: Source, reading: Reading) -> Iterator[Item]:
    head = source.head(4096)
    blocks, start, stop = blocks_of(source.stream), 0, None
    encoding = reading.settings.encoding
    if head.startswith(_UTF_16):
        if source.share[0]:
            return
        blocks, encoding = map(str.encode, codecs.iterdecode(blocks, "utf-16")), "utf-8"
    elif source.share[1] > 1:
        part = source.part_of(source.stream.seek(0, io.SEEK_END))
        start, stop = source.stream.seek(part.start), part.stop

    found = False
    for document in split_documents(blocks, start, stop, declared_encoding(head)):
        found = True
        place = source.name if document.offset < len(head) else f"{source.name}, byte {document.offset}"
        try:
            yield _read_document(document, encoding, place, reading)
        except Unreadable as problem:
            yield problem.at(place)
    if not (found or start or ROOT.search(head)):
        if b"<topic" in head:
            raise Unreadable("not a patent", "a list of CLEF-IP topics; the documents that it names are read")
        element = re.search(rb"<([A-Za-z_][\w:.-]*)", head)
        root = f"<{element[1].decode()}>" if element else "missing"
        raise Unreadable("unknown format", f"not USPTO, EPO or MAREC XML: its root element is {root}")


def _read_document(document: Document, encoding: str | None, place: str, reading: Reading) -> Item:
    if document.root in _BEFORE_2005:
        raise refuse_before_2005(_BEFORE_2005[document.root])
    if document.root not in _LAYOUTS:
        what = "a sequence listing" if document.root == "sequence-cwu" else f"a <{document.root}> document"
        raise Unreadable("not a patent", what)
    if document.data is None:
        raise limits.too_large("the document", limits.RECORD_BYTES)
    detailed = reading.settings.description == "detailed" and document.root.startswith("us-")
    data = flatten(document.data, text=reading.wants_text, detailed=detailed)
    root = _parse(data, encoding or document.encoding or "utf-8")
    return _LAYOUTS[document.root](root, place, reading)


def _parse(data: bytes, encoding: str) -> Element:
    try:
        try:
            return etree.fromstring(data, _parser(encoding))
        except etree.XMLSyntaxError:
            # Copies from a browser have bare ampersands, and some have HTML's named entities.
            return etree.fromstring(_AMPERSAND.sub(_escaped, data), _parser(encoding))
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise Unreadable("nested too deeply", "thousands of levels of XML elements") from None
        # Lines and columns are those of the flattened copy, and would mislead.
        raise Unreadable("malformed XML", re.sub(r",? line \d+(?:, column \d+)?", "", error.msg)) from None
    except LookupError:
        raise Unreadable("malformed XML", f"unknown encoding '{encoding}'") from None


@cache
def _parser(encoding: str) -> etree.XMLParser:
    # A description is one text node by now, and can pass libxml2's usual limit of 10 MB.
    return etree.XMLParser(encoding=encoding, resolve_entities=False, no_network=True, huge_tree=True)


def _escaped(found: re.Match[bytes]) -> bytes:
    if found[0] == b"&":
        return b"&amp;"
    characters = html.entities.html5.get((found[1] or b"").decode() + ";", "")
    return "".join(f"&#{ord(character)};" for character in characters).encode() or found[0]
