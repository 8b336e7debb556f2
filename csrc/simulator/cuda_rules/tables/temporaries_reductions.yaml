# What reductions, scans and sorts allocate while they run. README.md explains the fields.

- ops: [mean.dim, mean.out, nansum, prod.dim_int, prod.int_out, sum.dim_IntList, sum.IntList_out]
  temporaries: ["summation(self, along(dim), result)"]
  why: &sums The kernel reads the result's dtype, and a long reduction is shared among blocks.
- {ops: [prod.default], temporaries: ["summation(self, {}, result)"], why: *sums}
- ops: [linalg_vector_norm]
  temporaries: ["reductionBuffers(self, dim, sumSize(result))"]
  why: &shared A long reduction is shared among blocks.
- ops: [amax, amin]
  temporaries: ["reductionBuffers(self, dim, self.itemsize())"]
  why: *shared
- ops: [argmax, argmin, max.dim, max.dim_max, min.dim, min.dim_min]
  temporaries:
    - wideResults(self, result, 2 * sizeof(int64_t))
    - reductionBuffers(self, along(dim), 2 * sizeof(int64_t))
  why: *shared
- ops: [std, std_mean, var, var_mean]
  temporaries: ["reductionBuffers(self, dim, 4 * sumSize(self))"]
  why: *shared
- ops: [std, var]
  temporaries: [bytesOf(result), bytesOf(result)]
  when: self.is_complex()
  why: &parts The real and the imaginary parts are reduced apart.
- ops: [std_mean, var_mean]
  temporaries: [bytesOf(result0), bytesOf(result0), bytesOf(result0), bytesOf(result0)]
  when: self.is_complex()
  why: *parts
- ops: [all, any]
  temporaries: ["castCopy(self, result.scalar_type())"]
  when: self.numel() == 1
  why: &single A single element is converted, and not reduced.
- ops: [linalg_vector_norm]
  temporaries: [bytesOf(self)]
  when: self.is_complex() && self.numel() == result.numel() && !ord.equal(0)
  why: *single
- ops: [all.dim, any.dim, all.dims, any.dims]
  temporaries: ["reductionBuffers(self, along(dim), 1)"]
  why: *shared
- ops: [count_nonzero.dim_IntList]
  temporaries: ["castCopy(self, Bool)", "bytesAs(self, Long)"]
  why: It sums a mask.
- ops: [trace]
  temporaries: ["std::min(self.size(0), self.size(1)) * result.itemsize()"]
  when: self.dtype() != result.dtype()
  why: *sums
- {ops: [renorm], temporaries: [self.size(dim) * sumSize(self)], why: Each slice has a norm.}
- ops: [_foreach_norm]
  temporaries: [kFewBytes, kFewBytes]
  when: firstOf(self).is_floating_point() && (ord.equal(1) || ord.equal(2) || ord.equal(INFINITY))
  why: Each chunk has a partial norm.

- ops: [_logcumsumexp, cumprod, cumsum]
  temporaries: ["scan(self, dim, result)"]
  why: &rows It reads contiguous rows.
- {ops: [_cummax_helper, _cummin_helper], temporaries: [contiguousCopy(self)], why: *rows}
- ops: [_segment_reduce_backward, segment_reduce]
  temporaries: [contiguousCopy(data), contiguousCopy(lengths), bytesOf(lengths), kWideScanState]
  when: lengths.defined()
  why: &both It has both the lengths and the offsets.
- ops: [_segment_reduce_backward, segment_reduce]
  temporaries:
    - bytesOf(offsets) - bytesOf(offsets) / offsets.size(-1)
    - contiguousCopy(data)
    - contiguousCopy(offsets)
  when: offsets.defined() && offsets.numel() > 0
  why: *both
- ops: [segment_reduce]
  temporaries: [bytesOf(offsets), kFewBytes]
  when: offsets.defined() && data.dim() == 1
  why: cub reduces a single line, and has a state.

- ops: [sort]
  temporaries: ["sorting(self, dim)"]
  why: &sorts A long sort works in a second copy.
- {ops: [topk], temporaries: ["selection(self, dim)"], why: *sorts}
- {ops: [topk], temporaries: ["sortingOfSelected(result0, dim)"], when: sorted, why: *sorts}
- {ops: [median.default, nanmedian.default], temporaries: [sortedCopy(self)], why: *sorts}
- ops: [nanmedian.default]
  temporaries: [bytesOf(self), self.numel(), kFewBytes, kFewBytes, kFewBytes]
  why: It then counts the NaNs.
- ops: [kthvalue.values, median.dim_values, nanmedian.dim_values]
  temporaries: [contiguousCopy(self)]
  why: *rows
- ops: [mode]
  temporaries: ["contiguousCopy(self.dim() == 0 ? self : self.transpose(dim, -1))"]
  why: *rows
- {ops: [_unique, _unique2], temporaries: ["deduplication(self, return_inverse)"], why: *sorts}
- ops: [isin.Tensor_Tensor, isin.Tensor_Tensor_out]
  temporaries: [elements.numel() * test_elements.numel(), elements.numel()]
  when: comparesEachPair(elements, test_elements)
  why: A few candidates are compared with every element.
- ops: [isin.Tensor_Tensor, isin.Tensor_Tensor_out]
  temporaries:
    - bytesAs(elements, Long)
    - deduplication(elements, true)
    - sortedCopy(test_elements)
  when: "!comparesEachPair(elements, test_elements)"
  why: Many are sorted together with them.
- ops: [searchsorted.Tensor, searchsorted.Tensor_out]
  temporaries: [contiguousCopy(self), contiguousCopy(sorted_sequence), contiguousCopy(sorter)]
  why: *rows
- ops: [searchsorted.Scalar]
  temporaries: [kFewBytes, "onlyIf(!hasDtype(sorted_sequence, {Double, Long}), kFewBytes)"]
  why: The number becomes a tensor, which is then converted.
- ops: [bucketize.Tensor, bucketize.Tensor_out]
  temporaries:
    - contiguousCopy(self)
    - castCopy(self, c10::promoteTypes(self.scalar_type(), boundaries.scalar_type()))
    - castCopy(boundaries, c10::promoteTypes(self.scalar_type(), boundaries.scalar_type()))
  why: It reads contiguous tensors of one dtype.
- ops: [randperm.generator_out]
  temporaries:
    - bytesOf(result)
    - n * randomKeySize(n)
    - n * randomKeySize(n)
    - radixSortState(n, randomKeySize(n), result.itemsize())
  why: It sorts by random keys.
- ops: [multinomial]
  temporaries: [kFewBytes, kFewBytes, kFewBytes, kFewBytes, self.numel() * sumSize(self),
                "onlyIf(num_samples > 1, result.numel() * sumSize(self))"]
  when: "!replacement || num_samples == 1"
  why: It takes the largest of the probabilities over exponential noise.
- ops: [multinomial]
  temporaries: [self.numel() * sumSize(self), self.numel() * sumSize(self)]
  when: replacement && num_samples > 1
  why: It searches the running sums of the normalized probabilities.
