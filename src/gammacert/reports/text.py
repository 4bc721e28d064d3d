"""Numbers and users' text, as they are shown."""

import unicodedata


def percent(count: float, total: int) -> str:
    """Rounded down, so that no share is ever overstated.

    >>> percent(2, 3)
    '66.6%'
    """
    # A share such as 0.906 is stored a little below itself, and must not become 90.5%.
    return f"{(1000 * count + 1e-10) // max(total, 1) / 10:.1f}%"


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.1f} s"


def printable(text: object) -> str:
    """Control characters and undecodable bytes spelled out, so that they cannot act."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cf", "Cs")
        else character
        for character in str(text)
    )
