"""Other projects' search interfaces on this engine. They use only its public names."""
