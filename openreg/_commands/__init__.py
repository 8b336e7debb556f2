"""One module for each subcommand of `openreg`. Each defines `add_command(commands)`."""
