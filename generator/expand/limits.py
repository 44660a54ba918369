"""What turns a slip in a spec or a template into a quick refusal. docs/generator.md lists them.

They are no defence: a family is code, and can do as it likes.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

SPEC_BYTES = 4 << 20
DEPTH = 32  # Of includes, and of lists and tables.
COMBINATIONS = 20_000
EXPRESSION_CHOICES = 1_000
SOURCE_BYTES = 64 << 20
SECONDS = 10


@contextmanager
def time_limit(what: str) -> Iterator[None]:
    """Counts processor time, so a busy machine makes no difference. For the main thread only."""

    def stop(*_: object) -> NoReturn:
        raise TimeoutError(f"{what} is still running after the limit of {SECONDS} seconds")

    signal.signal(signal.SIGPROF, stop)
    # It fires again, since Jinja swallows exceptions while it folds constants.
    signal.setitimer(signal.ITIMER_PROF, SECONDS, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
