"""Lets `python -m gangpack.cli` stand for `gangpack`."""

import sys

from . import main

sys.exit(main())
