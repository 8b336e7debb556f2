from openreg._cli import main

main()
