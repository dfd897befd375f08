"""How verified work reaches the branch."""
