import sys

from shellquay.cli.entry import main

sys.exit(main())
