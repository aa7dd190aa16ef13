"""Figures, the formats of tables, and the page."""
