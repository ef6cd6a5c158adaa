"""One job on one node: its session, its agent and its summary."""
