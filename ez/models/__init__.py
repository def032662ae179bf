"""Reference networks. Internal; `agent.Agent` joins one to a search."""
