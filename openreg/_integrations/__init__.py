"""One module or package for each optional part of torch that the device joins.

Each has its part's name, and defines `register()`, which runs as the backend loads if the build has
the part. That may be during `import torch`, so it must import nothing heavy, or long after it, when
that part of torch is already in use.
"""
