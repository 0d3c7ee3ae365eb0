from eddycast.cli.main import main

main()
