"""What every layer shares: the records, their reader, the limits and the seams."""
