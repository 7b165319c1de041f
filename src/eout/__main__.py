"""`python -m eout` is the `eout` command."""

from eout.cli.main import main

if __name__ == "__main__":
    main()
