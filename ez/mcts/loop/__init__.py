"""The search itself. Start with loop.py."""
