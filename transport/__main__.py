from transport.cli.main import main

main()
