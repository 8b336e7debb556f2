# The native kernels whose registrations are generated. An operator with no kernel falls back.
# docs/kernels.md describes this format and how to add a kernel.
# PORT(kernels): these are host code. Take each out of the list until you have rewritten it.

# LITERALINCLUDE START: yaml.
# One `impl` gives the functional, in-place and out= variants.
structured:
  - add.out: {dtypes: [bool, integer, floating, complex], shortcut: true}
  - mul.out: {dtypes: [bool, integer, floating, complex], shortcut: true}
# LITERALINCLUDE END: yaml.
  - neg.out: {dtypes: [integer, floating, complex]}
  - reciprocal.out: {dtypes: [bool, integer, floating]}
  - threshold_backward.grad_input: {dtypes: [floating]}
  - mse_loss.out: {dtypes: [float32, float64]}
  - sum.IntList_out: {dtypes: [float32, float64]}
  - max.dim_max: {dtypes: [bool, integer, floating]}
  - _softmax.out: {dtypes: [float32, float64]}
  - cat.out: {dtypes: [bool, integer, floating, complex]}
  - mm.out: {dtypes: [floating]}
  - addmm.out: {dtypes: [floating]}

# One function gives one variant.
unstructured:
  - abs.out
  - relu: {dtypes: [floating]}
  - relu_: {dtypes: [floating]}
  - mse_loss_backward: {dtypes: [float32, float64]}
  - mse_loss_backward.grad_input: {dtypes: [float32, float64]}
  - fill_.Scalar: {dtypes: [bool, integer, floating, complex]}
  - zero_: {dtypes: [bool, integer, floating, complex]}
  - uniform_: {dtypes: [floating]}
