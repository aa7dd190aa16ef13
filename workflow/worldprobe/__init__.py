"""Probe what a language model keeps about the world while it acts.

The public Python surface is `worldprobe.api` and the names in `worldprobe.worlds.__all__`.
Every other module may change without notice.
"""

__version__ = "0.2.0"
