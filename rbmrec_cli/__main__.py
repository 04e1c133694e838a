from rbmrec_cli.cli.app import main

main()
