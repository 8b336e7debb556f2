"""`openreg compare`: runs a script, and repeats each of its operators on the CPU."""
