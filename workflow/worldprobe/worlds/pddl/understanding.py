"""The action that one clause of an answer names, in PDDL's form or in the templates' words."""

import re
from functools import lru_cache

from worldprobe.worlds.pddl.grounding import Setting
from worldprobe.worlds.pddl.templates import Template, Templates
from worldprobe.worlds.pddl.wording import names, say
from worldprobe.worlds.text import plain

_ARTICLES = {"the", "a", "an"}
_SYNONYMS = {"onto": "on", "into": "in"}
_WORD = re.compile(r"[^\W_]+")


def _words(text: str) -> list[str]:
    return [_SYNONYMS.get(w, w) for w in _WORD.findall(text.casefold()) if w not in _ARTICLES]


def verbs(templates: Templates) -> set[str]:
    """The first words of the actions' names and sentences, with `pickup` for `pick up`."""
    found = set(templates.actions)
    for template in templates.actions.values():
        found |= {template.texts[0].casefold().split()[0], "".join(_words(template.texts[0]))}
    return found - {""}


class Reader:
    """Reads clauses about the objects of one setting."""

    def __init__(self, templates: Templates, setting: Setting) -> None:
        self._templates, self._actions = templates, setting.actions
        named = {name.casefold(): own for own, name in names(templates, setting).items()}
        # "red" stands for "red block", where no other name starts with it.
        stems = [name.rpartition(" ")[0] for name in named]
        own = zip(stems, named.values(), strict=True)
        self._objects = {stem: o for stem, o in own if stem and stems.count(stem) == 1} | named
        longest_first = sorted(self._objects, key=len, reverse=True) or ["(?!)"]
        self._name = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, longest_first))})(?![\w-])")
        self._places = {
            word
            for template in templates.facts.values()
            for word in _words(template.texts[-1])[1:][-1:]
        }
        self._exact: dict[str, list[str]] = {}
        for action in self._actions:
            self._exact.setdefault(plain(say(templates, action)), []).append(action)

    def action(self, clause: str) -> str:
        """A clause that fits no action, or several, stays as it is, and so is illegal."""
        text = plain(clause)
        bare = " ".join(re.sub(r"[(),]", " ", text).split())
        if bare in self._actions and text not in self._exact:
            return bare
        found = self._exact.get(text) or self._loosely(text)
        return found[0] if len(found) == 1 else bare

    def _loosely(self, text: str) -> list[str]:
        pieces = self._name.split(text)
        gaps = [_words(piece) for piece in pieces[::2]]
        objects = [self._objects[name] for name in pieces[1::2]]
        # In "put down the red block on the table", the place that a fact names adds nothing.
        placed = (
            len(gaps[-1]) == 2 and gaps[-1][0] in ("on", "from") and gaps[-1][1] in self._places
        )
        found = []
        for schema, template in self._templates.actions.items():
            if _fits(template, gaps) or (objects and placed and _fits(template, [*gaps[:-1], []])):
                named = (self._templates.name(own) for own in objects)
                sentence = template.texts[0] + "".join(map(str.__add__, named, template.texts[1:]))
                found += [a for a in self._exact.get(plain(sentence), ()) if a.split()[0] == schema]
            elif "".join(gaps[0]) == "".join(_words(schema)) and not any(gaps[1:]):
                found += {" ".join([schema, *objects])} & self._actions.keys()
        return found


def _fits(template: Template, gaps: list[list[str]]) -> bool:
    """Whether the words round the names are the template's. Between names some may be missing."""
    own = [_words(text) for text in template.texts]
    if len(own) != len(gaps):
        return False
    outer = "".join(gaps[0] + gaps[1:][-1] if gaps[1:] else gaps[0])
    wanted = "".join(own[0] + own[1:][-1] if own[1:] else own[0])
    between = zip(gaps[1:-1], own[1:-1], strict=True)
    return outer == wanted and all({*said} <= {*words} for said, words in between)


@lru_cache(maxsize=64)
def reader(templates: Templates, setting: Setting) -> Reader:
    return Reader(templates, setting)
