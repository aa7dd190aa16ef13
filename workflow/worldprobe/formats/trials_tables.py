"""The names of the tables that the causal tests and the probes at further sites give."""

TABLES = ("interventions", "ceilings", "sites")
