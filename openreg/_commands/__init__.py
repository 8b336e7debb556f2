"""The subcommands of `openreg` that need the backend. `_openreg_entry_points.cli` lists them."""
