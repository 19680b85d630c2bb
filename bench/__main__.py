"""`python -m bench`, which is what `torchrun -m bench` and `accelerate launch -m bench` start."""

import sys

from bench.cli.main import program

if __name__ == "__main__":
    sys.exit(program())
