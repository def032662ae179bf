"""The networks, and `agent.Agent`, which joins one to a search. Internal."""
