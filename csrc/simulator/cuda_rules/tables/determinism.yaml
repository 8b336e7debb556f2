# Kernels whose results may differ between runs. README.md explains the fields.

- ops: [_adaptive_avg_pool2d_backward, _adaptive_avg_pool3d_backward,
        _upsample_bicubic2d_aa_backward, _upsample_bilinear2d_aa_backward,
        adaptive_max_pool2d_backward, avg_pool3d_backward, fractional_max_pool2d_backward,
        fractional_max_pool3d_backward, grid_sampler_2d_backward, grid_sampler_3d_backward,
        index_reduce, max_pool3d_with_indices_backward, put, reflection_pad1d_backward,
        reflection_pad3d_backward, replication_pad1d_backward, replication_pad2d_backward,
        replication_pad3d_backward,
        upsample_bicubic2d_backward, upsample_linear1d_backward, upsample_trilinear3d_backward]
  nondeterministic: true
  why: &atomics CUDA's kernel adds with atomics. torch.nn.functional avoids some of these itself.
- {ops: [bincount], nondeterministic: true, when: weights.defined(), why: *atomics}
- {ops: [histc], nondeterministic: true, when: self.is_floating_point(), why: *atomics}
- {ops: [nll_loss2d_forward], nondeterministic: true, when: reduction != 0, why: *atomics}
- ops: [scatter, scatter_reduce]
  nondeterministic: true
  when: reduce == "multiply" || reduce == "prod"
  why: *atomics
- ops: [_embedding_bag_backward, _embedding_bag_dense_backward]
  nondeterministic: true
  when: mode == 2
  why: Mode 2 takes the maximum, whose gradient is added with atomics.
