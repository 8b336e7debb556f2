"""Lasting changes to torch."""
