"""The model file, its evaluator and its explanation."""
