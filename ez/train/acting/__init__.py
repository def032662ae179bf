"""Playing games: seats, opponents and payoffs."""
