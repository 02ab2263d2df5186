"""The one wording for a name that is not among its choices."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_LISTED = 12


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and which choice is nearest."""
    by_lower = {choice.lower(): choice for choice in choices}
    message = f"Unknown {kind} {name!r}."
    for nearest in get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5):
        message += f" Did you mean {by_lower[nearest]!r}?"
    if 0 < len(by_lower) <= MOST_LISTED:
        message += f" Choices: {', '.join(by_lower.values())}."
    return message
