"""Training: recipes, the planner, the loop, and publishing what it made."""
