"""The machine's front end for PTX, NVIDIA's assembly language."""
