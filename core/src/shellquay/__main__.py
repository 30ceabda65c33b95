import sys

from shellquay.cli.main import main

sys.exit(main())
