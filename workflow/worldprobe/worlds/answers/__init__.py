"""The grammar of answers, which is the same for every world.

An answer passes through `masking`, `markup`, `clauses`, `drafts` and `reading`, in that order.
"""
