"""Stands for their search."""
