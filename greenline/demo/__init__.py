"""Small example projects, and the scripts that stand in for a model on them."""
