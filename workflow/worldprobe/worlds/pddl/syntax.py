"""PDDL text as nested lists, cut into tokens by tarski and checked against its grammar.

The grammar is applied part by part, since as a whole it fixes the order of the sections and
requires the optional parts of an action. Tarski's own model of a task is not used: it has no
`either`, and it wants every type declared before its subtypes.
"""

import re
from collections.abc import Iterator
from typing import Any

from worldprobe.errors import InputError, unknown

MAX_CHARACTERS = 200_000
MAX_DEPTH = 30
UNSUPPORTED = {
    ":derived": "derived predicates",
    ":axiom": "axioms",
    ":durative-action": "durative actions",
    ":process": "processes",
    ":event": "events",
    ":constraints": "trajectory constraints",
    ":vars": "local variables",
    ":observe": "sensing actions",
    **dict.fromkeys((":task", ":method", ":htn"), "hierarchical tasks"),
    "preference": "preferences",
    "forall": "universal quantifiers",
    "exists": "existential quantifiers",
    "when": "conditional effects",
    "or": "disjunctions",
    "imply": "implications",
    "probabilistic": "probabilistic effects",
    "oneof": "nondeterministic effects",
    **dict.fromkeys(
        ("<", ">", "<=", ">=", "decrease", "scale-up", "scale-down"), "numeric fluents"
    ),
}
_KEYWORDS = {"either", "and", "not"}
_KEYS = (
    *(":types", ":constants", ":predicates", ":functions", ":action"),
    *(":parameters", ":precondition", ":effect"),
    *(":domain", ":objects", ":init", ":goal", ":metric"),
)
_TITLE = re.compile(r"(\(\s*(?:define\s*\(\s*(?:domain|problem)|:domain)\s+)([^\s()]+)")
"""Titles such as `8-puzzle` are no names by the grammar, but are common and mean nothing."""


class Form(list[Any]):
    """What stands between two parentheses: words, and further forms."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.tokens: list[Any] = []

    def __str__(self) -> str:
        return f"({' '.join(map(str, self))})"

    def fault(self, cause: object) -> InputError:
        return InputError(f"line {self.line}: {cause}")

    def checked(self, rule: str) -> "Form":
        """The form itself, once this rule of tarski's grammar has accepted it."""
        from antlr4 import CommonTokenStream
        from antlr4.ListTokenSource import ListTokenSource
        from tarski.io._fstrips.parser.parser import fstripsParser

        parser = _raising(fstripsParser(CommonTokenStream(ListTokenSource(self.tokens))))
        getattr(parser, rule)()
        return self


def unsupported(feature: str, word: object, line: int) -> InputError:
    return InputError(
        f"line {line}: {feature} (`{word!s:.40}`) are not supported; use a STRIPS version"
    )


def _raising(recognizer: Any) -> Any:
    from antlr4.error.ErrorListener import ErrorListener

    def refuse(_: object, token: Any, line: int, column: int, message: str, cause: object) -> None:
        found = token.text if token else message.partition(" at: ")[2][1:-1]
        hint = "" if token else "; a name has only ASCII letters, digits, - and _"
        raise InputError(f"line {line}: {found!r:.40} is not expected here{hint}")

    listener = ErrorListener()
    listener.syntaxError = refuse
    recognizer.removeErrorListeners()
    recognizer.addErrorListener(listener)
    return recognizer


def _tokens(text: str) -> Iterator[Any]:
    from antlr4 import InputStream
    from tarski.io._fstrips.parser.lexer import fstripsLexer
    from tarski.io._fstrips.parser.parser import fstripsParser

    for token in _raising(fstripsLexer(InputStream(text))).getAllTokens():
        # Tarski reserves words of Functional STRIPS, such as `max`, which are names in PDDL.
        if token.text[0].isalpha() and token.text not in _KEYWORDS:
            token.type = fstripsParser.NAME
        if not token.text.isspace():
            yield token


def _essentials(text: str) -> str:
    """The text in lower case, with its lines kept, without comments and requirements.

    Requirements are often missing or too broad, so only what a file uses decides.
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"it is over the limit of {MAX_CHARACTERS:,} characters")
    text = re.sub(r";.*|\ufeff", "", text.lower())
    text = re.sub(r"\(\s*:requirements[^()]*\)", lambda m: "\n" * m[0].count("\n"), text)
    text = _TITLE.sub(lambda m: m[1] + re.sub(r"^(?![a-z])|[^a-z0-9_-]", "x", m[2]), text)
    for found in re.finditer(r"\(\s*(at\s+\d[\d.]*\s*\(|[^\s()]+)|(:[^\s()]*)", text):
        word = found[1] or found[2]
        feature = "timed initial literals" if word[-1] == "(" else UNSUPPORTED.get(word)
        if feature or (word[0] == ":" and word not in _KEYS):
            line = text.count("\n", 0, found.end()) + 1
            if feature:
                raise unsupported(feature, " ".join(word.rstrip("(").split()), line)
            raise InputError(f"line {line}: {unknown('keyword', word[:40], _KEYS)}")
    return re.sub(r"[^\S\n]", " ", text)


def parse(text: str, kind: str) -> tuple[str, list[Form]]:
    """The name and the sections of `(define (KIND name) ...)`."""
    stack = [Form(1)]
    for token in _tokens(_essentials(text)):
        if token.text == "(":
            stack[-1].append(form := Form(token.line))
            stack.append(form)
            if len(stack) > MAX_DEPTH:
                raise form.fault(f"parentheses are nested beyond the limit of {MAX_DEPTH}")
        elif token.text != ")":
            stack[-1].append(token.text)
        for form in stack:
            form.tokens.append(token)
        if token.text == ")":
            stack.pop()
            if not stack:
                raise InputError(f"line {token.line}: this `)` closes nothing")
    if len(stack) > 1:
        raise stack[-1].fault("this `(` is never closed")
    match stack[0]:
        case [["define", [str(found), str(name)], *sections]] if found == kind:
            for section in sections:
                if not (isinstance(section, Form) and section and isinstance(section[0], str)):
                    raise InputError(f"`{section!s:.40}` is not a section of a {kind}")
            return name, sections
    raise InputError(f"it must hold one `(define ({kind} NAME) ...)` and nothing else")


def is_domain(text: str) -> bool:
    return bool(re.search(r"\(\s*define\s*\(\s*domain\b", re.sub(";.*", "", text), re.IGNORECASE))
