"""The conformance suite's sweeps of PyTorch's test databases, held to the CPU's every bit."""
