"""Masks learnt from image-level tags alone."""
