"""What one piece of text means. Columns apply these once to each distinct value."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta

BLANKS = {"", "-", "--", "—", "?", "\\n", "#n/a", "n/a", "na", "nan", "nat", "none", "null", "unknown"}
TRUTH = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "x"), True) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n", *BLANKS), False
)
FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
"""How a cell that a spreadsheet would evaluate starts (OWASP, "CSV Injection")."""

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_TYPOGRAPHY = str.maketrans("−–－．，’＄￥", "---.,'$¥")
_CURRENCY_CODES = (
    "AED ARS AUD BDT BGN BHD BRL CAD CHF CLP CNY COP CRC CZK DKK DOP DZD EGP EUR GBP GEL GHS HKD HUF IDR ILS INR ISK "
    "JOD JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NPR NZD OMR PEN PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB TND "
    "TRY TWD TZS UAH UGX USD UYU VND ZAR kr zł Kč"
)
_CURRENCY = re.compile(rf" ?(?:[A-Z]{{0,2}}\$|[€£¥₹₩₽₺₪₫฿₴₦₱]|{_CURRENCY_CODES.replace(' ', '|')}) ?")
_AMOUNT = {
    point: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{2,3}})*[{group} ']\d{{3}}|\d+)(?:[{point}]\d*)?|[{point}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_EPOCH_DAY, _LAST_DAY = 25_569, 2_958_465  # a spreadsheet's numbers for 1970-01-01 and 9999-12-31
_DEBIT = re.compile(r"\((.+)\)|(.+)-")
_DAY = re.compile(r"(\w+)[-/., ]+(\w+)[-/., ]+(\d+)(?:,? (\d\d?:.+))?")


def clean(text: str) -> str:
    """One spelling for texts that look alike: composed accents, single spaces, no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def folded(text: str) -> str:
    """What stays of a name when it is typed in another letter case, in full-width letters or with a full stop."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".") or text


def extract(text: str, pattern: str | None) -> str | None:
    """The pattern's first group, or else its match. With no pattern, the text."""
    if pattern is None:
        return text
    match = re.search(pattern, text)
    return match and match[min(1, match.re.groups)]


def amount(text: str, decimal: str) -> float | None:
    """A number or a price, such as -1.5e3 or $1,250.00."""
    bare, currencies = _CURRENCY.subn("", text.translate(_TYPOGRAPHY), count=1)
    # (1995) and 1995- are more likely years than debits, so a debit needs a currency or a fraction.
    if (currencies or decimal in bare) and (debit := _DEBIT.fullmatch(bare)):
        bare = "-" + (debit[1] or debit[2])
    if not _AMOUNT[decimal].fullmatch(bare):
        return None
    value = float(re.sub(rf"[^-+\deE{decimal}]", "", bare).replace(",", "."))
    return value if math.isfinite(value) else None


def moment(text: str, date_format: str | None) -> float | None:
    """Epoch seconds, in UTC unless a zone is given. With no format, 01/02/2024 and 31/01/2024 are both refused."""
    if date_format == "spreadsheet":
        days = amount(text.replace(",", "."), ".")
        return (days - _EPOCH_DAY) * 86400 if days is not None and 0 <= days <= _LAST_DAY else None
    try:
        value = datetime.strptime(text, date_format) if date_format else _unambiguous(text)
    except (ValueError, re.error):
        return None
    since = (value if value.tzinfo else value.replace(tzinfo=UTC)) - datetime.fromtimestamp(0, UTC)
    return since // timedelta(microseconds=1) / 1e6  # rounded as a column of timestamps is


def _unambiguous(text: str) -> datetime:
    text = text.removesuffix(" UTC")
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if match := _DAY.fullmatch(text):
        for layout in ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y"):
            with suppress(ValueError):
                day = datetime.strptime(" ".join(match.groups()[:3]), layout)
                clock = re.sub(r"^(\d:)", r"0\1", match[4] or "00:00")
                return datetime.fromisoformat(f"{day.date()} {clock}")
    raise ValueError(text)
