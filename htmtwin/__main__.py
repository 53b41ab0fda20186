import sys

from htmtwin.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
