"""Pairing images with masks in a tree of any shape: tell them apart, match their names, sort the masks."""
