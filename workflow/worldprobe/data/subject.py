"""`Subject`, at the path from which scripts for release 0.1 import it."""

from worldprobe.formats.subject import Subject

__all__ = ["Subject"]
