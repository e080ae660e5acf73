from warpcheck.fronts.cli import main

main()
