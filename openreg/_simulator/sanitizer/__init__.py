"""Checks that find GPU bugs. docs/finding-bugs.md describes them."""
