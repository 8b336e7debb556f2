# Results whose strides are not the CPU's. README.md explains the fields.

- ops: [channel_shuffle, max_unpool2d, max_unpool3d, pixel_shuffle, pixel_unshuffle, reflection_pad2d,
        reflection_pad2d_backward, reflection_pad3d, reflection_pad3d_backward, replication_pad2d,
        replication_pad2d_backward, replication_pad3d, replication_pad3d_backward]
  layout: {result: rowMajor()}
  why: Only the CPU has a kernel for channels last.
- {ops: [nonzero_static], layout: {result: columnMajor()}, why: It writes one dimension at a time.}
