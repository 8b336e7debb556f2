from openreg_tools.cli import main

main()
