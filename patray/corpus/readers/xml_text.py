"""The text of patent XML elements, with breaks at block tags and none at inline ones."""

import re
from functools import cache
from typing import TypeAlias

from lxml import etree

from patray.corpus.text import BLOCK_TAGS, SPACED_TAGS, tidy

Element: TypeAlias = etree._Element

# Marks that XML allows and no patent holds.
_BREAK, _LEAD, _TAIL = "\x7f", "\ufdd0", "\ufdd1"
_LINES = bytes.maketrans(b"\n\r\t" + _BREAK.encode(), b"   \n")
_MARKED = re.compile(f"{_LEAD}([^{_TAIL}]*)")
_MATH_TOKENS = ("mi", "mn", "mo", "mtext")
_SPACED = "|".join([*SPACED_TAGS, *_MATH_TOKENS, *(f"m:{tag}" for tag in ("math", *_MATH_TOKENS))])

# A stylesheet walks the tree in C, at a fraction of the cost of doing so in Python.
_STYLESHEET = f"""
<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"
    xmlns:m="http://www.w3.org/1998/Math/MathML">
  <output method="text" encoding="utf-8"/>
  <template match="{"|".join(BLOCK_TAGS)}">{_BREAK}<apply-templates/>{_BREAK}</template>
  <template match="{_SPACED}"><text> </text><apply-templates/><text> </text></template>
  <template match="claim-statement|abstract/heading|claims/heading"/>
  <!-- marks -->
</stylesheet>"""
_MARKS = f"""
  <template match="processing-instruction('DETDESC')|processing-instruction('detailed-description')">
    <choose>
      <when test="contains(substring-after(., 'end='), 'tail')">{_TAIL}</when>
      <otherwise>{_LEAD}</otherwise>
    </choose>
  </template>"""


@cache
def _transform(marks: bool) -> etree.XSLT:
    stylesheet = _STYLESHEET.replace("<!-- marks -->", _MARKS if marks else "")
    return etree.XSLT(etree.XML(stylesheet), access_control=etree.XSLTAccessControl.DENY_ALL)


def text_of(element: Element | None) -> str:
    if element is None:
        return ""
    data = bytes(_transform(False)(element)) if len(element) else (element.text or "").encode()
    return tidy(data.translate(_LINES))


def detailed_description(description: Element | None) -> str:
    """What lies between the two processing instructions with which the USPTO marks that part."""
    if description is None:
        return ""
    parts = _MARKED.findall(str(_transform(True)(description)))
    return tidy(_BREAK.join(parts).replace(_LEAD, "").encode().translate(_LINES))
