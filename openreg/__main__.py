from _openreg_entry_points.cli import main

main()
