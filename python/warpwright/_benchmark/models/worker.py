"""A process that runs functions for this one, which so outlives their crashes and hangs."""

import contextlib
import multiprocessing
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from ..contest import CheckFailed


class Failed(Exception):
    """Its text says how the function ended."""


class Worker:
    """The process lasts from call to call, since starting it and cuDNN's autotuning are slow.

    After any failure but a check's it is replaced, since a CUDA error poisons its context.
    """

    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, seconds: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
        process, connection = self._running = self._running or _start()
        try:
            connection.send((function, arguments))
            if not connection.poll(seconds):
                self.stop()
                raise Failed(f"it was stopped after {seconds:.0f} s")
            result, failure, is_sound = connection.recv()
        except (EOFError, ConnectionError):
            self.stop()
            raise Failed(f"its process ended with the status {process.exitcode}") from None
        if not is_sound:
            self.stop()
        if failure:
            raise Failed(failure)
        return result

    def stop(self) -> None:
        if self._running is not None:
            (process, connection), self._running = self._running, None
            connection.close()
            process.join(1)  # An idle one ends by itself, and then ends its compilers too.
            process.kill()
            process.join()


def _start() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,))
    process.start()
    theirs.close()
    return process, ours


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which stops us.
    # The parent hangs up when it is done, or when it will wait no longer for an answer.
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(_answer(*connection.recv()))


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, str, bool]:
    """The result, any failure, and whether this process is still sound."""
    try:
        return function(*arguments), "", True
    except CheckFailed as failure:
        return None, str(failure), True
    except Exception as error:
        traceback.print_exc()
        return None, f"{type(error).__name__}: {error}", False
