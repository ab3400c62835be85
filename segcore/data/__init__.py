"""Datasets: finding their layout, reading their labels, and splitting them."""
