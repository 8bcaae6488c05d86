import sys

from genrm_gateway.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
