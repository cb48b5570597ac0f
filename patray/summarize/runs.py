"""Each command's record of what it spent, which is also its claim on the folder while it runs.

Object storage has no locks. A run writes its claim and then looks for others, so of two that start
together at least one sees the other. If that ever fails, some summaries are bought twice, and no more.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from patray.progress import say
from patray.summarize.store import Store, read_records

_HEARTBEAT_S = 1.0
_SILENCE_S = 45.0


class Run:
    def __init__(self, store: Store) -> None:
        self.name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}{uuid.uuid4().hex[:6]}"
        self.spent: dict[str, dict[str, float]] = {}
        """Tallies by table."""
        self.seconds = 0.0
        self._store = store
        self._file = store.runs / f"{self.name}.json"
        self._process = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "born": psutil.Process().create_time(),
        }

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Wait until no other run writes to the folder, and keep the record fresh meanwhile."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_HEARTBEAT_S):
                with suppress(OSError):
                    self._save(running=True)

        heart = threading.Thread(target=beat, daemon=True)
        try:
            self._wait_for_turn()
            heart.start()
            yield
        finally:
            ended.set()
            if heart.is_alive():
                heart.join()
            if self.spent:
                self._save(running=False)
            else:
                self._file.delete()

    def _wait_for_turn(self) -> None:
        told = False
        others: dict[str, dict[str, Any]] = {}
        while True:
            # Of runs that see each other, the first by name keeps its claim and the rest stand back.
            claiming = all(self.name < name for name in others)
            if claiming:
                self._save(running=True)
            else:
                self._file.delete()
            others = {
                n: r for n, r in read_records(self._store.runs).items() if n != self.name and is_live(r)
            }
            if claiming and not others:
                return
            if others and not told:
                other = next(iter(others.values()))
                say(f"Waiting for process {other['pid']} on {other['host']}, which writes to the same folder")
                told = True
            time.sleep(0.5)

    def _save(self, running: bool) -> None:
        state = {"running": running, "updated": time.time(), "seconds": self.seconds, "spent": self.spent}
        self._file.write_json(self._process | state)


def is_live(record: dict[str, Any]) -> bool:
    if not record["running"]:
        return False
    if record["host"] != socket.gethostname():
        return time.time() - record["updated"] < _SILENCE_S
    try:
        process = psutil.Process(record["pid"])
        return abs(process.create_time() - record["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
