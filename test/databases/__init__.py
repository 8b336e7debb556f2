"""PyTorch's own test databases, run on the device and compared with the CPU."""
