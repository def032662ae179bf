"""Learners that improve their policy by searching."""
