"""The checks, in a module for each area. They use only public torch APIs.

A check's source becomes the script that reproduces its failure. It should read well alone, and
use nothing of this package but `testing` and `sweeps`. A module defines each name above its uses.
"""
