import sys

from stager.cli import main

sys.exit(main())
