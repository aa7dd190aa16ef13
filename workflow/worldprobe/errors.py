"""The one error that users are shown without a traceback, and its wording."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from pydantic import BaseModel, ValidationError, model_validator


class InputError(ValueError):
    """Something that the user supplied is wrong. The message names the cause."""


@contextmanager
def under(key: str) -> Iterator[None]:
    """Leads the message of an `InputError` with what it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the likeliest remedy."""
    names = {str(option).casefold(): str(option) for option in known}
    close = get_close_matches(str(name).casefold(), names, n=1)
    remedy = (
        f"did you mean {names[close[0]]!r}?"
        if close
        else f"choose from: {', '.join(names.values()) or '(none defined)'}"
    )
    return InputError(f"unknown {what} {name!r}; {remedy}")


def in_words(error: ValidationError, prefix: str = "") -> InputError:
    """One line for each fault, led by the dotted key."""
    lines = []
    for fault in error.errors():
        key = ".".join(filter(None, [prefix, *(str(p) for p in fault["loc"] if p != "[key]")]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "literal_error":
            options = fault["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            message = str(unknown("value", fault["input"], options))
        elif fault["type"] == "missing":
            message = "is required"
        elif fault["type"] == "too_short" and len(error.errors()) > 1:
            continue  # pydantic counts only the valid items, so this echoes another fault
        elif fault["type"] != "value_error":
            message += f", not {fault['input']!r:.60}"
        lines.append(f"{key}: {message}" if key else message)
    return InputError("\n".join(lines))


class Record(BaseModel, frozen=True, allow_inf_nan=False):
    """A validated mapping in which an unknown key is an error."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: object) -> object:
        if isinstance(data, dict) and (extra := data.keys() - cls.model_fields.keys()):
            raise unknown("key", min(extra, key=str), cls.model_fields)
        return data
