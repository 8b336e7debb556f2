"""Keeps a dry run from changing any file, with the kernel's help.

Either method sends what the script writes to a scratch folder, at the file's absolute path beneath
it. `overlay` covers every path. Containers often forbid it, and then `landlock` refuses all writes
but those to a mirror of the working folder.
"""
