"""Selection, intervals, comparisons and verdicts: tables in, tables out."""
