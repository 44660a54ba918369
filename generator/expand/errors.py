"""Reports of bad input, in the form that compilers use."""

import difflib
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path

_MOST_LISTED = 40


class InputError(Exception):
    """Something is wrong in a spec, a family or a template."""

    def __init__(self, place: str, message: str, *notes: str) -> None:
        super().__init__(message)
        self.place = place
        self.notes = [note for note in notes if note]

    def report(self) -> str:
        heading = f"{self.place}: error: {self}" if self.place else f"error: {self}"
        return "\n".join([heading, *(f"note: {note}" for note in self.notes)])


def suggest(word: str, choices: Iterable[str], kind: str) -> str:
    """A way out for an unknown word. `kind` is plural, as in "families"."""
    known = sorted(choices)
    close = difflib.get_close_matches(word, known, n=1)
    if close:
        return f"did you mean '{close[0]}'?"
    more = f", and {len(known) - _MOST_LISTED} more" if len(known) > _MOST_LISTED else ""
    return f"the {kind} are: {', '.join(known[:_MOST_LISTED])}{more}"


def short_name(file: str, folders: Sequence[Path]) -> str | None:
    """A family's file as templates name it, or None if it lies outside the family folders."""
    path = Path(file)
    return next((str(path.relative_to(f)) for f in folders if path.is_relative_to(f)), None)


def blame_family(error: Exception, folders: Sequence[Path], *notes: str) -> InputError:
    """Places an exception at the innermost line of a family or template that it came through."""
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    message = str(error)
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno))
        message = error.msg
    places = [f"{name}:{line}" for file, line in frames if (name := short_name(file, folders))]
    if isinstance(error, LookupError | AssertionError) or not message:
        message = f"{type(error).__name__} {message}".strip()
    innermost, *callers = list(dict.fromkeys(reversed(places))) or [""]
    return InputError(innermost, message, *(f"reached from {place}" for place in callers), *notes)
