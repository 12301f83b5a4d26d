"""`python -m pmshrink` is the `pmshrink` command."""

from pmshrink.command.main import main

if __name__ == "__main__":
    main()
