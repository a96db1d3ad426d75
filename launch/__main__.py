"""`python -m launch` is the `robustgraph` command."""

from launch.cli import main

main()
