"""Pull requests: GitHub and Gitea behind one protocol, and what their reviewers ask for."""
