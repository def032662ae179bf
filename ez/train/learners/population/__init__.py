"""Learners that answer other players of a game."""
