"""A run: its loop, its folder, its evaluations and its plots."""
