"""What every `Method` is composed of: a driver of its stages, an evaluator, and the code that saves and shares it."""
