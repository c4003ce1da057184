"""What to say when an option names a field that the events do not have."""

import difflib
from collections.abc import Collection

from stream_logit.features.schema import folded

_NAMES_SHOWN = 30


def never_seen(option: str, name: str, names: Collection[str], finding: str, root: str) -> str:
    return f"--{option} names {name!r}, but {finding}{clues(name, names, root)}"


def no_label(name: str, names: Collection[str], subject: str, root: str) -> str:
    advice = "so nothing is learned; name it with --label"
    return f"{subject} the label field {name!r}, {advice}{clues(name, names, root)}"


def clues(name: str, names: Collection[str], root: str = "") -> str:
    shown = [name[:80] for name in list(names)[:_NAMES_SHOWN]]
    listed = (", ".join(shown) or "none") + ", ..." * (len(names) > _NAMES_SHOWN)
    return f"{suggestion(name, names, root)}. Fields seen: {listed}"


def suggestion(name: str, names: Collection[str], root: str = "") -> str:
    """`root` is the object that the names are in."""
    ending = f".{folded(name)}"
    if inner := [own for own in names if folded(own).endswith(ending)]:
        # Of the two rows in a change event, the new one is what happened.
        found = min(inner, key=lambda own: ("before" in own.split("."), len(own)))
        path = ".".join(filter(None, (root, found[: -len(ending)])))
        return f"; there is {found!r}, so name that, or pass --root {path} if that is the event"
    spellings = {folded(own): own for own in names}
    close = difflib.get_close_matches(folded(name), spellings, n=1, cutoff=0.7)
    return f"; the nearest is {spellings[close[0]]!r}" if close else ""
