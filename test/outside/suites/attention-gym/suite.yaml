title: attention-gym
version: 7fdb85d0
origin: the commit 7fdb85d0b96668397adee48de54b6f1036497717 of meta-pytorch/attention-gym
scope: One case of each function in three files on FlexAttention, on an A100 under the sanitizer.
sources: [attn_gym, test]
tests:
  - test/test_causal_block_mask.py
  - test/test_graphormer.py
  - test/test_merge_attention.py
packages: [triton]
python_path: [.]
arguments: [--openreg-gpu=a100, --openreg-sanitize]
sample: {cases: 1, seed: 0}
