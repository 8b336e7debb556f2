"""Speed and memory, as ratios to the CPU. Run with `make bench`."""
