# What matrix products and linear algebra allocate while they run. README.md explains the fields.
# The workspaces of cuSOLVER and cuFFT are left out, since only a real card can tell them.

- ops: [mm]
  temporaries: [matrixCopy(self), matrixCopy(mat2), cublasWorkspace()]
  why: &cublas cuBLAS takes a matrix by row or by column, and has a workspace.
- ops: [bmm]
  temporaries: [matrixCopy(self), matrixCopy(mat2), cublasWorkspace()]
  when: self.size(2) > 1 || self.is_complex()
  why: The same, but torch has a kernel of its own for outer products.
- ops: [_addmm_activation, addmm]
  temporaries:
    - matrixCopy(mat1)
    - matrixCopy(mat2)
    - "fusesBias(self, mat2, beta) ? cublasLtWorkspace() : cublasWorkspace()"
  why: *cublas
- ops: [addbmm, baddbmm]
  temporaries: [matrixCopy(batch1), matrixCopy(batch2), cublasWorkspace()]
  why: *cublas
- {ops: [addmv], temporaries: [matrixCopy(mat), cublasWorkspace()], why: *cublas}
- {ops: [dot, vdot], temporaries: [cublasWorkspace()], even_if_empty: true, why: *cublas}
- {ops: [_scaled_mm, _scaled_mm_v2], temporaries: [cublasLtWorkspace()], why: *cublas}

- ops: [linalg_solve_triangular]
  temporaries:
    - std::max(broadcastCopy(self, result), std::min(contiguousCopy(self), columnMajorCopy(self)))
    - triangularSolve(self, result)
  even_if_empty: true
  why: &batched cuBLAS takes a list of pointers to a batch's matrices.
- ops: [triangular_solve]
  temporaries: ["triangularSolve(result1, result0)"]
  even_if_empty: true
  why: *batched
- ops: [linalg_lu_solve]
  temporaries:
    - columnMajorCopy(LU)
    - broadcastCopy(LU, result)
    - onlyIf(batchCount(LU) != batchCount(result), batchCount(result) * LU.size(-1) * 4)
    - triangularSolve(LU, result)
  why: *batched
- {ops: [linalg_lu_factor_ex], temporaries: [luFactorization(A)], why: *batched}
- ops: [linalg_lu]
  temporaries: [bytesOf(A), pivotsOf(A), statusOf(A), luFactorization(A)]
  why: It factors into one matrix, and then unpacks that.
- ops: [linalg_lu]
  temporaries: [pivotsOf(A), statusOf(A), permutationOf(A)]
  when: pivot
  why: &permutation The pivots become a permutation.
- ops: [lu_unpack]
  temporaries: [permutationOf(LU_data)]
  when: unpack_pivots
  why: *permutation
- {ops: [_linalg_det, _linalg_slogdet], temporaries: [luFactorization(A), kFewBytes], why: *batched}
- ops: [_linalg_det, _linalg_slogdet]
  temporaries: [kFewBytes, kFewBytes, kFewBytes, kFewBytes, kFewBytes, 2 * pivotsOf(A)]
  why: The pivots that move a row are counted.
- {ops: [_linalg_solve_ex], temporaries: ["triangularSolve(A, result0)"], why: *batched}
- ops: [linalg_inv_ex]
  temporaries: [bytesOf(A), pivotsOf(A), "triangularSolve(A, A)"]
  why: It factors a copy, and solves for the identity.
- ops: [linalg_cholesky_ex]
  temporaries: [pointersTo(self)]
  when: batchCount(self) > 1
  why: *batched
- ops: [_cholesky_solve_helper]
  temporaries: [columnMajorCopy(A), kFewBytes]
  even_if_empty: true
  why: &columns cuSOLVER takes matrices by column, and reports a status.
- ops: [_cholesky_solve_helper]
  temporaries: ["triangularSolve(A, result)"]
  when: batchCount(A) != 1
  even_if_empty: true
  why: *batched
- {ops: [cholesky_inverse], temporaries: [bytesOf(self), kFewBytes, bytesOf(self)], why: *columns}
- ops: [cholesky_inverse]
  temporaries: [bytesOf(self), "triangularSolve(self, self)"]
  when: batchCount(self) != 1
  even_if_empty: true
  why: *batched
- {ops: [geqrf], temporaries: [kFewBytes], even_if_empty: true, why: *columns}
- {ops: [linalg_householder_product], temporaries: [kFewBytes], why: *columns}
- ops: [geqrf]
  temporaries: ["triangularSolve(self, self)"]
  when: batchCount(self) > 1 && self.size(-2) <= 256
  even_if_empty: true
  why: *batched
- ops: [linalg_qr]
  temporaries: [pivotsOf(A), "onlyIf(mode == \"r\", bytesOf(A))", kFewBytes]
  even_if_empty: true
  why: *columns
- ops: [linalg_qr]
  temporaries: [pivotsOf(A), "onlyIf(mode == \"r\", bytesOf(A))", "triangularSolve(A, A)"]
  when: batchCount(A) > 1 && A.size(-2) <= 256
  even_if_empty: true
  why: *batched
- ops: [ormqr]
  temporaries: [columnMajorCopy(self), kFewBytes]
  even_if_empty: true
  why: *columns
- ops: [_linalg_svd]
  temporaries: [kFewBytes, bytesOf(A)]
  why: &destroys cuSOLVER overwrites its input.
- ops: [_linalg_svd]
  temporaries: [bytesOf(A), bytesOf(A), "bytesOf(result2) + result1.nbytes() * result1.size(-1)"]
  when: "!compute_uv"
  why: Its Jacobi method needs room for the vectors, even if they are not wanted.
- {ops: [_linalg_eigh], temporaries: ["onlyIf(!compute_v, bytesOf(A))", kFewBytes], why: *destroys}
- {ops: [_linalg_eigvals, linalg_eig], temporaries: [bytesOf(self), kFewBytes], why: *destroys}
- {ops: [linalg_lstsq], temporaries: [bytesOf(self), "triangularSolve(self, self)"], why: *destroys}

- ops: [_fft_c2c]
  temporaries: ["complexToComplex(self, dim).temporaries"]
  why: &passes cuFFT works in passes.
- {ops: [_fft_c2r], temporaries: ["complexToReal(self, dim).temporaries"], why: *passes}
- {ops: [_fft_r2c], temporaries: ["realToComplex(self, dim, result).temporaries"], why: *passes}

- ops: [_cdist_forward]
  temporaries:
    - broadcastCopy(x1, result)
    - broadcastCopy(x2, result)
    - contiguousCopy(x1)
    - contiguousCopy(x2)
  why: It reads contiguous rows.
- ops: [_cdist_backward]
  temporaries:
    - broadcastCopy(x1, cdist)
    - broadcastCopy(x2, cdist)
    - contiguousCopy(x1)
    - contiguousCopy(x2)
    - bytesOf(cdist) * x1.size(-1)
    - columnSums(x2.size(-2), result.numel(), result.itemsize())
  why: &pairs It stores a gradient for each pair of rows, and then adds them up.
- ops: [_pdist_backward]
  temporaries:
    - (self.size(0) - 1) * bytesOf(self)
    - columnSums(self.size(0) - 1, self.numel(), self.itemsize())
  why: *pairs
