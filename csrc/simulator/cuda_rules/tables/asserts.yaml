# Errors that CUDA finds only inside a kernel. README.md explains the fields.

- ops: [_index_put_impl, embedding, gather, index, index_add, index_copy, index_fill, index_reduce,
        index_select, put, scatter, scatter_add, scatter_reduce, take]
  asserts: [is out of bounds for dimension, index out of range, out of DATA bounds,
            tried to access index]
  why: &in_kernel Only the kernel sees the values.
- ops: [multi_margin_loss, nll_loss2d_forward, nll_loss_forward]
  asserts: [is out of bounds., target out of range]
  why: *in_kernel
- ops: [_embedding_bag, _embedding_bag_forward_only]
  asserts: [Expected idx >= 0, is not in the valid range]
  why: *in_kernel
- {ops: [binary_cross_entropy], asserts: [should be between 0 and 1], why: *in_kernel}
- {ops: [multinomial], asserts: [probability tensor contains, invalid multinomial], why: *in_kernel}
- {ops: [bernoulli], asserts: [p_in >= 0], why: *in_kernel}
- {ops: [poisson], asserts: [invalid Poisson rate], why: *in_kernel}
- {ops: [masked_scatter], asserts: [Number of elements of source], why: *in_kernel}
- {ops: [max_unpool2d, max_unpool3d], asserts: [invalid max index], why: *in_kernel}
- {ops: [_assert_async], asserts: [""], why: Its text is the caller's.}
