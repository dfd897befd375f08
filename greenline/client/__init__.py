"""The user's side of a batch: making one from a repository, and bringing the branch back."""
