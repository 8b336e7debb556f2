# Calls that have a sparse tensor. README.md explains the fields.

- ops: [_sparse_mm_reduce_impl]
  sparse: true
  missing: true
  why: The dispatcher has a kernel for the CPU, and none for CUDA.

- ops: [mul.Tensor]
  sparse: true
  temporaries: ["sparseProduct(self, other, result)"]
  why: It matches the positions of the two factors' elements.
