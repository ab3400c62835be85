from segserve.cli import main

main()
