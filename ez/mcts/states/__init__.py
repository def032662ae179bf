"""The states of the model, stored by slot."""
