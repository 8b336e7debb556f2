"""Build-time generators, on top of the torchgen that is installed with torch."""
