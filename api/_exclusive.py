"""Lets one call at a time change a scheduler, and keeps Ctrl-C from stopping it half-way."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Self

Handler = Callable[[int, FrameType | None], object]


class Exclusive:
    """Inside it, SIGINT is only noted. The process's own handler gets it at `deliver`, or on the way out."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._handler: Handler | None = None
        self._noted: list[FrameType | None] = []

    def __enter__(self) -> Self:
        self._lock.acquire()
        try:
            if threading.current_thread() is threading.main_thread() and callable(
                own := signal.getsignal(signal.SIGINT)
            ):
                signal.signal(signal.SIGINT, self._note)
                self._handler = own
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        handler, noted = self._handler, self._noted
        self._handler = None
        try:
            if handler:
                signal.signal(signal.SIGINT, handler)
        finally:
            self._noted = []
            self._lock.release()
        if handler and noted:
            handler(signal.SIGINT, noted[0])

    def _note(self, _: int, frame: FrameType | None) -> None:
        self._noted.append(frame)

    def interrupted(self) -> bool:
        return bool(self._noted)

    def deliver(self) -> None:
        if self._handler and self._noted:
            frame = self._noted[0]
            self._noted.clear()
            self._handler(signal.SIGINT, frame)
