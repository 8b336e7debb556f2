"""Records what "cuda" does with small programs, and compares two recordings.

This folder is copied to machines that have a GPU, so it needs only stock torch (2.11 or newer) and
never imports openreg. Only the workers import torch.
"""
