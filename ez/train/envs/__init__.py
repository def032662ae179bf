"""The boundary to Gymnasium environments."""
