"""What a search leaves behind: its result and its trees."""
