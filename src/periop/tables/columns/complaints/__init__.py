"""What is wrong with a column as a whole, and how to put it right."""
