"""The gate: what counts as proof, and how verified work reaches the branch."""
