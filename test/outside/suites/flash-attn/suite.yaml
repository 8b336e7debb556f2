title: flash-attn
version: 2.8.3.post1
origin: the tag v2.8.3.post1 of Dao-AILab/flash-attention
scope: A sample of `test_flash_attn.py`, on an A100 under the sanitizer. It has 24 cases of each function, and 200 for the cache, with at most 512 tokens.
sources: [flash_attn, tests/test_flash_attn.py]
tests: [tests/test_flash_attn.py]
packages: [einops, triton]
python_path: [.]
arguments: [--openreg-gpu=a100, --openreg-sanitize]
environment:
  OPENREG_MEMORY: 40GiB
