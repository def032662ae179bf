"""Learners without a model: the baselines."""
