"""What a tool that drives openreg needs, such as the `openreg` command and the pytest plugin."""
