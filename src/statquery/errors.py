"""The errors and warnings that users meet."""

import difflib
from collections.abc import Iterable


class StatqueryError(ValueError):
    """A fault in what was passed in. The message is one line: cause, values and way out."""


class SampleTooSmallError(StatqueryError):
    """The rows cannot support the tolerance that was asked for."""


class StatqueryWarning(UserWarning):
    """Something in the data that limits what the result can say."""


def unknown(what: str, name: object, choices: Iterable[object]) -> StatqueryError:
    """The error for a name that is not among `choices`, suggesting the nearest one."""
    known = {str(choice).casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(str(name).casefold(), known, n=1):
        hint = f"Did you mean {known[nearest[0]]!r}?"
    else:
        shown = ", ".join(map(repr, list(known.values())[:12]))
        hint = f"Choose from {shown}{', ...' if len(known) > 12 else '.'}"
    return StatqueryError(f"There is no {what} {name!r}. {hint}")
