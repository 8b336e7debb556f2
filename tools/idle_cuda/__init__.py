"""torch's own CUDA backend, on a runtime whose kernels do nothing. It is only for tests.

torch decides on the host what a call refuses, which dtypes and strides its results have, what it
allocates and when it waits. All of that runs here, with no GPU. Values do not.
"""
