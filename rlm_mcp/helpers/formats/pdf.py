"""PDF: the text of each page, under its number."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import accumulate
from typing import Any, BinaryIO

from rlm_mcp.formatting import count
from rlm_mcp.helpers.core.notes import Doubt
from rlm_mcp.helpers.formats import scripts
from rlm_mcp.helpers.formats.document import Document, Unreadable
from rlm_mcp.helpers.formats.format import Format
from rlm_mcp.helpers.formats.plain import normalise_newlines
from rlm_mcp.helpers.formats.report import some

_XFA_FORMS = (2, 3)
_LONGEST_STAMP = 200
"""Scanners and courts put a line of real text on a page that is otherwise a picture."""

_pdfium_is_not_thread_safe = threading.Lock()


def read(file: BinaryIO, remarks: list[str]) -> Document:
    with opened(file) as pdf:
        if pdf.get_formtype() in _XFA_FORMS:
            remarks.append(
                Doubt("It is an XFA form, whose values may be missing; printing it to PDF keeps them")
            )
        if attached := pdf.count_attachments():
            remarks.append(Doubt(f"It has {count(attached, 'attached file')}, which cannot be loaded"))
        texts = [_text_of(page) for page in pdf]
        stamped = [
            str(at + 1)
            for at, text in enumerate(texts)
            if 0 < len(text) < _LONGEST_STAMP and _is_scan(pdf[at])
        ]
    if stamped:
        remarks.append(
            Doubt(
                f"A picture with few words on it fills {count(len(stamped), 'page')} ({some(stamped)}), which may be scanned; pictures(path, pages) shows them to a sub-model"
            )
        )
    blank = [str(number) for number, text in enumerate(texts, 1) if not text]
    if len(blank) == len(texts):
        raise Unreadable(
            "a scanned PDF, with no text in it",
            "A sub-model that sees can read it: llm_batch('Transcribe this page.', pictures(path)). Or run OCR on it first, as ocrmypdf does.",
        )
    if blank:
        remarks.append(
            Doubt(
                f"No text on {len(blank):,} of {len(texts):,} pages, scanned or blank ({some(blank)}); pictures(path, pages) shows them to a sub-model"
            )
        )
    if garbled := [str(number) for number, text in enumerate(texts, 1) if "\ufffd" in text]:
        remarks.append(
            Doubt(
                f"A font does not say what some of its letters are, so they became U+FFFD (page {some(garbled)})"
            )
        )
    if any(" | " in text for text in texts):
        remarks.append(
            "Tables are rebuilt from where their words stand, so a heading may be out of its column; "
            "pictures(path, pages) shows a page as it is"
        )
    pages = [f"[Page {number}]\n{text}\n\n" for number, text in enumerate(texts, 1)]
    return Document("".join(pages), page_starts=[0, *accumulate(map(len, pages[:-1]))])


@contextmanager
def opened(file: BinaryIO) -> Iterator[Any]:
    import pypdfium2

    with _pdfium_is_not_thread_safe:
        try:
            pdf = pypdfium2.PdfDocument(file)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
                raise Unreadable("an encrypted PDF", "Ask the user for a copy with no password.") from None
            raise
        with closing(pdf):
            pdf.init_forms()
            yield pdf


def _text_of(page: Any) -> str:
    from rlm_mcp.helpers.formats import pdf_forms, pdf_layout, pdf_looks, pdf_words

    with closing(page):
        letters = pdf_words.Letters(page.get_textpage())
        drawn = pdf_words.lines_on(page)
        words = pdf_words.words_of(letters, pdf_looks.marked(letters, page, drawn))
        filled_in = list(pdf_forms.lines_of(page))
    units = pdf_layout.text_of(words, drawn).replace("~~ ~~", " ")
    text = scripts.spelled(units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace"))
    return normalise_newlines("\n".join([text, *filled_in])).strip()


def _is_scan(page: Any) -> bool:
    import pypdfium2.raw as pdfium

    with closing(page):
        bounds = (picture.get_bounds() for picture in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]))
        covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
        return bool(covered > page.get_width() * page.get_height() / 2)


PDF = Format((".pdf",), read=read)
