"""The copier: what is copied when, and which copies are evicted."""
