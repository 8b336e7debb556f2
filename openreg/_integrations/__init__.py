"""One module or package for each optional part of torch that the device joins.

Each defines `register()`, which runs during `import torch`, so it must import nothing heavy.
"""
