"""Stored formats, replay and targets. Internal."""
