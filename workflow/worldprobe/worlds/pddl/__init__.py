"""Worlds that are derived from a PDDL domain. docs/pddl.md describes them."""
