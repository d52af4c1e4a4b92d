from watchkeeper.cli.main import main

main(prog_name="operator")
