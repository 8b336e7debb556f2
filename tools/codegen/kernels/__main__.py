from codegen.kernels import main

main()
