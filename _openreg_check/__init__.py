"""`openreg check`: a conformance suite for any PyTorch accelerator.

It lives outside the `openreg` package because importing any part of that loads the backend.
"""
