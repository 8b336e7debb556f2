"""`openreg check`: a conformance suite for any PyTorch accelerator.

It lives outside the `openreg` package because importing any part of that loads the backend.

`command` and what it uses never import torch, so no backend can take them down. `worker` runs the
checks, which are in `areas/`, in other processes. Only `testing` and `sweeps` are public.
"""
