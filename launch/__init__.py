"""The command line and the one-call functions behind it, which `launch.api` offers to notebooks."""
