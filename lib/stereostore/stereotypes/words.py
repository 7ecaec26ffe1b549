"""From a text to its words, by the Unicode properties of the `regex` library."""

import html
import unicodedata

import regex

_UNSPACED_SCRIPTS = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED = regex.compile(rf"[[{_UNSPACED_SCRIPTS}]&&\w]+", regex.V1)
_HAN = regex.compile(r"\p{Han}")
_WORD = regex.compile(r"\d+(?:[.,]\d+)+|[\w--_]+", regex.V1)
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+|[\u00ad\u200b\ufe00-\ufe0f]")
_CONTRACTION = regex.compile(r"(?<=\w)(?:n['’]t|['’](?:s|d|m|ll|re|ve))\b")
_MARKUP = regex.compile(r"<(script|style)\b.*?(?:</\1>|$)|<!--.*?(?:-->|$)|</?[a-z][^<>]*>", regex.I | regex.S)

_MEANINGFUL = "back bill bottom detail empty fill fire front full interest mill side system thick thin top"
"""Words on scikit-learn's list of stop words that say something about a product."""


def plain(text: str) -> str:
    """The text without HTML's tags and entities.

    >>> plain("<p>Salt &amp; pepper</p>")
    'Salt & pepper'
    """
    return " ".join(_MARKUP.sub(" ", html.unescape(text)).split())


def words(text: str) -> list[str]:
    """The words of a plain text, in lower case and without accents.

    A script that has no spaces gives its overlapping pairs of characters, as in search engines, and each Han character.

    >>> words("Café's 1.5-litre 茶碗")
    ['cafe', '1.5', 'litre', '茶碗', '茶', '碗']
    """
    pairs = []
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.replace("™", " "))))
        for run in _UNSPACED.findall(text):
            pairs += [run[start : start + 2] for start in range(len(run) - 1)] + _HAN.findall(run)
        text = _UNSPACED.sub(" ", text)
    text = text.casefold()
    return _WORD.findall(_CONTRACTION.sub("", text) if "'" in text or "’" in text else text) + pairs


def stop_words() -> frozenset[str]:
    """English function words. Those of other languages are common, and so get little weight."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS - set(_MEANINGFUL.split())
