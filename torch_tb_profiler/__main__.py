"""`python -m torch_tb_profiler` is the command line."""

import sys

from torch_tb_profiler.cli.main import main

sys.exit(main())
