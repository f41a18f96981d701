"""What the codes in hospital records mean: our lists, a hospital's own tables, and the maps that it downloads."""
