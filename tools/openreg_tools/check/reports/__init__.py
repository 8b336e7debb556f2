"""One module for each way to present a run."""
