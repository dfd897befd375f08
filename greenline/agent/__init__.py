"""What an agent is made of: its job, the loop, the tools and the context that it is given."""
