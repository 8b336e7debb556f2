"""Gives the tests openreg when they import PyTorch's simulator, under its name in 2.8."""

import sys

import openreg

sys.modules["pytorch_openreg"] = openreg
