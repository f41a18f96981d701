"""Clinical inputs: their levels, units and spellings."""
