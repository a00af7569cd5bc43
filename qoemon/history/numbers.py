"""Phone numbers in forms that are equal however people write them.

Nothing here knows a country's numbering plan. A number is also kept without its first one, two and
three digits, which may be a country code, and two numbers match if one is a form of the other.
"""

import re

_URI = re.compile(r"<?(?:sips?:|tel:)?([^@;>]*)", re.IGNORECASE)
_NUMBER = re.compile(r"\+?\(?\d[\d\s().\-/]{1,30}", re.ASCII)
_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}")
_SHORTEST_NATIONAL_NUMBER, _LONGEST_COUNTRY_CODE = 7, 3


def digits_of(text: str) -> str | None:
    """Of a number or a URI, with no plus, trunk prefix or international prefix."""
    user = _URI.match(text.strip())[1].strip()  # type: ignore[index]
    if not _NUMBER.fullmatch(user) or _ADDRESS.fullmatch(user):
        return None
    digits = user if user.isdigit() else re.sub(r"\(0\)|\D", "", user)
    return digits.lstrip("0") if len(digits) > _SHORTEST_NATIONAL_NUMBER else digits


def _shortened(digits: str) -> list[str]:
    endings = (digits[cut:].lstrip("0") for cut in range(1, _LONGEST_COUNTRY_CODE + 1))
    return [each for each in endings if len(each) >= _SHORTEST_NATIONAL_NUMBER]


def number_forms(text: str) -> list[str]:
    """Those under which a number is kept. Any other text has none."""
    if not (digits := digits_of(text)):
        return []
    return [f"tel:{digits}", *(f"tel:...{each}" for each in _shortened(digits))]


def sought_forms(text: str) -> list[str]:
    """Those of the numbers that a typed one finds. Two shortened forms are no match."""
    if not (digits := digits_of(text)):
        return []
    return [f"tel:{digits}", f"tel:...{digits}", *(f"tel:{each}" for each in _shortened(digits))]
