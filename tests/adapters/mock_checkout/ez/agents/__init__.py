"""Only their `ez` has this package."""
