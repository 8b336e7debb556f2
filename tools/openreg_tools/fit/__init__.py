"""`openreg fit`: whether a program fits on a GPU. `openreg/_simulator/fit/` has the dry run."""
