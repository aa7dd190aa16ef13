"""Condenses what Snakemake and its jobs write to standard error into progress by stage."""

import os
import re
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from worldprobe.pipeline.closing import FAILURES

QUIET_SECONDS = 300
"""Without a terminal, a long job's progress is shown this often."""
_END = "\0"
_TOTAL = re.compile(r"(\w+) +(\d+)$")
_STARTED = re.compile(r"\s*(?:local)?rule (\w+):$")
_FINISHED = re.compile(r"Finished jobid: \d+ \(Rule: (\w+)\)")
_PROGRESS = re.compile(r"[\w ]+: \d+/\d+ \[\d.* left")
_NEWS = re.compile(r"[Ww]arning: |waiting for |Creating conda environment")
_TARGETS = ("all", "planning", "total")


class Console:
    def __init__(self, screen: TextIO) -> None:
        self.screen, self.live = screen, screen.isatty()
        self.began = self.spoke = time.monotonic()
        self.totals: dict[str, int] = {}
        self.finished = Counter[str]()
        self.stages: list[str] = []
        """The rule of each job that has started and not finished."""
        self.lines: list[str] = []
        self.executes = False

    def _say(self, text: str, passing: bool = False) -> None:
        """On a terminal, a passing line is overwritten by the next."""
        minutes, seconds = divmod(int(time.monotonic() - self.began), 60)
        text = f"[{minutes:3}:{seconds:02}] {text}"
        if passing and self.live:
            self.screen.write(f"\r\033[K{text[: shutil.get_terminal_size().columns - 1]}")
        elif not passing or time.monotonic() - self.spoke >= QUIET_SECONDS:
            self.screen.write(f"\r\033[K{text}\n" if self.live else f"{text}\n")
            self.spoke = time.monotonic()
        self.screen.flush()

    def read(self, line: str) -> None:
        self.lines.append(line)
        if not self.executes and (found := _TOTAL.match(line)) and found[1] not in _TARGETS:
            self.totals[found[1]] = int(found[2])
        elif found := _STARTED.match(line):
            self.executes = True
            self.stages.append(found[1])
            self._say(self._running(), passing=True)
        elif (found := _FINISHED.match(line)) and (rule := found[1]) in self.totals:
            self.finished[rule] += 1
            if rule in self.stages:
                self.stages.remove(rule)
            if (count := self.totals[rule]) == self.finished[rule]:
                self._say(f"{rule}: done" + (f" ({count} jobs)" if count > 1 else ""))
        elif _PROGRESS.match(line):
            self._say(f"{self._running()}; {line}", passing=True)
        elif _NEWS.match(line) and self.lines.count(line) == 1:
            self._say(line)

    def _running(self) -> str:
        done, total = self.finished.total(), sum(self.totals.values())
        return f"{', '.join(dict.fromkeys(self.stages))} ({done} of {total} jobs done)"

    def close(self, failed: bool) -> None:
        """Errors stay whole, and so does the output of a command that ran no job."""
        self.screen.write("\r\033[K" if self.live else "")
        shown = self.lines if failed or not self.executes else []
        if FAILURES in shown:  # from the first traceback or error on
            starts = (
                i for i, line in enumerate(shown) if re.match("Traceback|[Ee]rror|WorkflowE", line)
            )
            shown = [line for line in shown[next(starts, 0) :] if not _PROGRESS.match(line)]
        print(*shown, sep="\n", end="\n" if shown else "", file=self.screen)
        if any("Directory cannot be locked" in line for line in shown):
            print(
                "error: another run holds this folder. If none is alive, on any machine, type "
                "`worldprobe run --unlock` or `./run --unlock`",
                file=self.screen,
            )
        self.screen.flush()


@contextmanager
def condensed() -> Iterator[None]:
    """Standard error, also that of child processes, goes through a `Console`."""
    reading, writing = os.pipe()
    with os.fdopen(os.dup(2), "w") as screen, os.fdopen(reading, errors="replace") as pipe:
        console = Console(screen)

        def follow() -> None:
            while not (line := pipe.readline()).startswith(_END):
                console.read(line.rstrip())

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        os.dup2(writing, 2)
        failed = True
        try:
            yield
            failed = False
        except SystemExit as end:
            failed = bool(end.code)
            raise
        finally:
            sys.stderr.flush()
            os.dup2(screen.fileno(), 2)
            os.write(writing, f"\n{_END}\n".encode())  # a job that outlives us keeps the pipe open
            follower.join()
            os.close(writing)
            console.close(failed)
