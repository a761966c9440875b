from kernelgauge.cli.main import main

main()
