"""States, actions, plans, predicates and text. The names in `__all__` are public."""

from worldprobe.errors import InputError
from worldprobe.worlds.base import Predicate, Problem, World
from worldprobe.worlds.text import Mention

__all__ = ["InputError", "Mention", "Predicate", "Problem", "World"]
