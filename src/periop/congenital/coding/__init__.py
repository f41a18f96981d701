"""What a record's procedure and diagnosis codes mean."""
