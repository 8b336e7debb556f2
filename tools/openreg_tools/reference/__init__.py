"""When a device's result agrees with the CPU's. `openreg check` and `openreg compare` both ask."""
