"""Code that other programs load through entry points, whether or not anyone wants openreg.

It lives outside the `openreg` package because importing any part of that imports torch and takes
its accelerator slot. Importing this package does neither.
"""
