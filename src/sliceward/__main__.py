from sliceward.cli import main

main()
