"""What a column holds, and which input it answers."""
