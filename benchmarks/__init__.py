"""Speed and memory. docs/speed.md has the method and the figures."""
