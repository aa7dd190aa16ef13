"""Which of the results that release 0.1.0 stored are wrong, and must be made again."""

from worldprobe.formats.subject import Subject


def correction(subject: Subject) -> str | None:
    """Why release 0.1.0 computed wrong results for this subject, or None if they are right."""
    return None
