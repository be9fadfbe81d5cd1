"""Questions about static networks, and learning their tables."""
