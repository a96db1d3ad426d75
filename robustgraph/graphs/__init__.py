"""Graphs and labels as pytrees, and the sparse products and propagation over them."""
