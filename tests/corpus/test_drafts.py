import pytest

from patray.errors import PatrayError
from tests.corpus.documents import zipped

MARKDOWN = """# Folding clamp

## Abstract
A clamp that
**folds** flat.

## Background
Clamps are bulky.

## Claims
1. A clamp.
2. The clamp of
   claim 1.
"""
PLAIN = """Title: Folding clamp
ABSTRACT OF THE DISCLOSURE

A clamp that folds flat.
Background
Clamps are bulky.

What is claimed is:
1. A clamp.
2. The clamp of claim 1.
"""


def word():
    def paragraph(*runs, style="Normal"):
        return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{"".join(runs)}</w:p>'

    text = "<w:r><w:t>{}</w:t></w:r>".format
    body = [
        paragraph(text("Folding clamp"), style="Title"),
        paragraph(text("Claims"), style="TOC1"),
        paragraph(text("Abstract"), style="Heading1"),
        paragraph(
            text("A clamp that fo"), f"<w:del>{text('never')}</w:del><w:ins>{text('lds flat.')}</w:ins>"
        ),
        *map(paragraph, map(text, ["Background", "Clamps are bulky.", "CLAIMS", "1. A clamp."])),
        paragraph(text("2."), "<w:r><w:tab/></w:r>", text("The clamp of claim 1.")),
    ]
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    return zipped({"word/document.xml": f'<w:document xmlns:w="{namespace}">{"".join(body)}</w:document>'})


@pytest.mark.parametrize(
    ("suffix", "content"), [("md", MARKDOWN), ("TXT", PLAIN), ("docx", word())], ids=range(3)
)
def test_headings_give_the_fields_and_the_name_the_id(run, write, suffix, content):
    row = run(write(f"clamp v1.2.{suffix}", content)).only
    assert {name: value for name, value in row.items() if value} == {
        "id": "clamp v1.2",
        "title": "Folding clamp",
        "abstract": "A clamp that folds flat.",
        "claims": "1. A clamp.\n2. The clamp of claim 1.",
        "description": "Background\nClamps are bulky.",
    }


def test_prose_that_looks_like_a_header_is_still_a_draft(run, write):
    row = run(write("a.txt", "Abstract\nA tag that stores an\nid, title, date\nand more.\n")).only
    assert row["abstract"] == "A tag that stores an id, title, date and more."


def test_text_without_headings_is_no_draft(run, write):
    with pytest.raises(PatrayError, match="needs headings such as"):
        run(write("README.txt", "These files came from the office.\n"))
