"""Runs a job as a plan of cells, each of which is computed once and kept in the output folder."""
