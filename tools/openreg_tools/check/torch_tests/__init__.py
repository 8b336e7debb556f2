"""`openreg check --torch-tests`: the device-generic tests of a PyTorch checkout."""
