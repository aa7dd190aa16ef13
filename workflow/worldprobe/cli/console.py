"""Shows a run as progress by stage, in place of all that Snakemake and its jobs print.

Snakemake reports its jobs through its interface for logger plugins, for which this module is one.
"""

import logging
import os
import re
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from worldprobe.pipeline.closing import FAILED
from worldprobe.pipeline.stages import STAGES

QUIET_SECONDS = 300
"""Without a terminal, a long job's progress is shown this often."""
_END = "\0"
_PROGRESS = re.compile(r"[\w ]+: \d+(/\d+)? \[\d+:\d")
"""A line of `io.progress`."""
_NEWS = ("warning: ", "waiting for ")
_TARGETS = ("all", "planning", "total")
_LOCKED = (
    "error: another run holds this folder. If none is alive, on any machine, type "
    "`worldprobe run --unlock` or `./run --unlock`"
)
_PLUMBING = ("publish_planning", "publish_results", "link_activations")


class Console:
    def __init__(self, screen: TextIO) -> None:
        self.screen, self.live = screen, screen.isatty()
        self.began = self.spoke = time.monotonic()
        self.totals: dict[str, int] = {}
        """How many jobs of each rule the run has."""
        self.finished = Counter[str]()
        self.running: dict[int, str] = {}
        """The rule of each job that has started and not ended, by the job's number."""
        self.messages: list[str] = []
        """All that Snakemake said, as it would have printed it."""
        self.first_error: int | None = None
        """The place of its first error among the messages."""
        self.remarks: list[str] = []
        """What it knows of a failure and our jobs do not, such as a cluster's reason."""
        self.printed: list[str] = []
        """What the jobs and the workflow wrote to standard error, except progress."""
        self.foreign_failure = False
        """Whether one of the user's own rules failed."""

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

    def _state(self) -> str:
        done, total = self.finished.total(), sum(self.totals.values())
        return (
            f"{', '.join(dict.fromkeys(list(self.running.values())))} ({done} of {total} jobs done)"
        )

    def on_event(self, event: dict[str, Any], text: str) -> None:
        """Takes the fields of one of Snakemake's log records, and the text that it would print."""
        if event["levelno"] >= logging.ERROR and self.first_error is None:
            self.first_error = len(self.messages)
        self.messages.append(text)
        kind = event.get("event")
        if kind == LogEvent.RUN_INFO and "stats" in event:
            self.totals = {r: n for r, n in event["stats"].items() if r not in _TARGETS}
        elif kind == LogEvent.JOB_INFO and event["rule_name"] in self.totals:
            self.running[event["jobid"]] = event["rule_name"]
            self._say(self._state(), passing=True)
        elif kind == LogEvent.JOB_FINISHED and (rule := self.running.pop(event["job_id"], None)):
            self.finished[rule] += 1
            if (count := self.totals[rule]) == self.finished[rule] and rule not in _PLUMBING:
                self._say(f"{rule}: done" + (f" ({count} jobs)" if count > 1 else ""))
        elif kind in (LogEvent.JOB_ERROR, LogEvent.GROUP_ERROR):
            self.remarks += filter(None, [event.get("rule_msg")])
            for job in event.get("job_error_info", [event]):
                self.running.pop(job["jobid"], None)
                self.foreign_failure |= job["rule_name"] not in (*STAGES, *_PLUMBING)
        elif event.get("exception") == "LockException":
            self.messages.append(_LOCKED)
        elif event["funcName"] == "create" and event["module"] == "conda":
            self._say(text)  # building an environment takes minutes

    def on_line(self, line: str) -> None:
        """Takes a line that a job wrote."""
        if _PROGRESS.match(line):
            self._say(f"{self._state()}; {line}", passing=True)
            return
        if line.startswith("result: ") or (line.startswith(_NEWS) and line not in self.printed):
            self._say(line)
        self.printed.append(line)

    def close(self, failed: bool, interrupted: bool) -> None:
        """Our own jobs' errors are shown once. Any other error is shown with all that Snakemake said."""
        self.screen.write("\r\033[K" if self.live else "")
        shown = []
        if interrupted:
            shown = ["The run was interrupted. The same command goes on from where it stopped."]
        elif FAILED in self.printed and not self.foreign_failure:
            end = self.printed.index(FAILED)
            starts = (i for i, line in enumerate(self.printed) if line.startswith("Traceback"))
            shown = [*dict.fromkeys(self.remarks), *self.printed[min(next(starts, end), end) :]]
        elif failed or not self.totals:
            shown = [*self.printed, *filter(None, self.messages[self.first_error or 0 :])]
        print(*shown, sep="\n", end="\n" if shown else "", file=self.screen, flush=True)


class LogHandler(LogHandlerBase):
    """The class that Snakemake looks for in a logger plugin."""

    console: Console
    writes_to_stream, writes_to_file = True, False
    has_filter = has_formatter = needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.common_settings.dryrun:
            self.console.on_event(vars(record), self.format(record))
        elif text := self.format(record):
            print(text)


@contextmanager
def condensed(interrupted: threading.Event) -> Iterator[list[str]]:
    """Sends Snakemake's log and standard error to a `Console`. Yields the arguments for Snakemake."""
    LoggerPluginRegistry().register_plugin(
        "snakemake_logger_plugin_worldprobe", sys.modules[__name__]
    )
    reading, writing = os.pipe()
    with os.fdopen(os.dup(2), "w") as screen, os.fdopen(reading, errors="replace") as pipe:
        console = LogHandler.console = Console(screen)

        def follow() -> None:
            while not (line := pipe.readline()).startswith(_END):
                console.on_line(line.rstrip())

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        os.dup2(writing, 2)
        failed = True
        try:
            yield ["--logger", "worldprobe"]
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
            console.close(failed, interrupted.is_set())
