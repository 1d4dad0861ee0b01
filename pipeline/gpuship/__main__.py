from gpuship.cli import main

main()
