"""Stored formats, replay and targets. Internal; imports nothing else from `ez`."""
