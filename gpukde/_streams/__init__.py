"""What an `Accumulator` holds, and how it is read."""
