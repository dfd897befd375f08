"""Shortens a long text for a reader, between sentences or between words."""

import re

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_LONGEST_SENTENCE = 4000  # only output that has no sentences at all is cut here


def whole_sentences(text: str, most: int) -> str:
    """Return the text on one line. A long one ends with the last whole sentence or line that fits in `most`."""
    sentences = [" ".join(part.split()) for part in _SENTENCE_END.split(text) if part.strip()]
    kept = sentences[:1]
    for sentence in sentences[1:]:
        most -= len(kept[-1]) + 1
        if len(sentence) > most:
            break
        kept.append(sentence)
    line = " ".join(kept)
    is_whole = len(kept) == len(sentences) and len(line) <= _LONGEST_SENTENCE
    return line if is_whole else f"{line[:_LONGEST_SENTENCE]} (…)"


def shortened(text: str, width: int) -> str:
    """Cut between words where there is more than one. Some languages, and many paths, have no spaces."""
    line = " ".join(text.split())
    return line if len(line) <= width else (line[:width].rpartition(" ")[0] or line[: width - 1]) + "…"
