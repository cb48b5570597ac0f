"""Invented documents in each office's layout."""

import io
import json
import zipfile


def symbol(tag, text, position="L"):
    group, subgroup = text[4:].split("/")
    return (
        f"<{tag}><section>{text[0]}</section><class>{text[1:3]}</class><subclass>{text[3]}</subclass>"
        f"<main-group>{group}</main-group><subgroup>{subgroup}</subgroup>"
        f"<symbol-position>{position}</symbol-position></{tag}>"
    )


def uspto(number="07000001", kind="B2", date="20200107", bib="", body=None, ipc="A61B5/0205", root="grant"):
    body = f"<abstract><p>A clamp, number {number}.</p></abstract>" if body is None else body
    ipcr = (
        f"<classifications-ipcr>{symbol('classification-ipcr', ipc, 'F')}</classifications-ipcr>"
        if ipc
        else ""
    )
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE us-patent-{root} SYSTEM "absent.dtd" [ ]>\n'
        f'<us-patent-{root} lang="EN"><us-bibliographic-data-{root}><publication-reference><document-id>'
        f"<country>US</country><doc-number>{number}</doc-number><kind>{kind}</kind><date>{date}</date>"
        f"</document-id></publication-reference>{ipcr}{bib}<invention-title>Clamp</invention-title>"
        f"</us-bibliographic-data-{root}>{body}</us-patent-{root}>\n"
    )


def weekly(count):
    return "".join(uspto(f"0{7_000_000 + index}") for index in range(count))


def marec(ucid, body="", date="20050105", family="", ipcr=("A63B  69/00        20060101A I20051008RMEP",)):
    entries = "".join(f"<classification-ipcr>{entry}</classification-ipcr>" for entry in ipcr)
    return (
        f'<patent-document ucid="{ucid}" lang="XX" date="{date}" family-id="{family}"><bibliographic-data>'
        f"<technical-data><classifications-ipcr>{entries}</classifications-ipcr><classification-ecla>"
        "<classification-symbol>B60C 15/00</classification-symbol></classification-ecla>"
        '<invention-title lang="DE">Hilfe</invention-title><invention-title lang="EN">Aid</invention-title>'
        f"</technical-data></bibliographic-data>{body}<copyright>Licence text</copyright></patent-document>"
    )


def field(name, text, language="EN"):
    return f'<{name} lang="{language}"><p>{text}</p></{name}>'


def epo(classes, body=""):
    return (
        '<ep-patent-document id="EP16849316B1" lang="de" country="EP" doc-number="3383757" kind="B1" '
        f'date-publ="20200101"><SDOBI><B500>{classes}<B540><B541>de</B541><B542>Deckel</B542><B541>en</B541>'
        f"<B542>Lid</B542></B540></B500></SDOBI>{body}</ep-patent-document>"
    )


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
