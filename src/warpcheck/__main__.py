from warpcheck.apps.cli import main

main()
