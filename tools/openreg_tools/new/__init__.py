"""`openreg new`: a vendor's backend, made from openreg's own sources.

Nothing here imports the `openreg` package, so it works whichever backend torch has loaded.
"""
