title: Liger-Kernel
version: ead96b61
origin: the commit ead96b618e5c67bddc6a6e9bcb99bfe6b5ab661c of linkedin/Liger-Kernel
scope: At most 16 cases of each function in `test/transformers`, on an A100 of 128 MiB under the sanitizer.
sources: [src, test]
tests: [test/transformers]
packages: [transformers==4.57.*, triton]
python_path: [src]
arguments: [--openreg-gpu=a100, --openreg-sanitize, --override-ini=log_cli=false]
environment:
  OPENREG_MEMORY: 128MiB
out_of_memory_is_not_run: true
sample: {cases: 16, seed: 0}
