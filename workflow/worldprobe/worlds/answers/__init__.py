"""The grammar of answers, which is the same for every world.

An answer passes through `masking`, `markup` with `fields`, `clauses`, `drafts` and `reading`.
"""
