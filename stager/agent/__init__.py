"""One job's life on one node: plan, stage, watch, sum up, clean."""
