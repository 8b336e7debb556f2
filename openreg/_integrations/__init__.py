"""One module or package for each optional part of torch that the device joins.

Each defines `register()`, which runs as the backend loads. That may be during `import torch`, so it
must import nothing heavy, or long after it, when the part is already in use.
"""
