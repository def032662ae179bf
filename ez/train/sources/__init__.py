"""Where the episodes of a run come from."""
