"""What training code calls: the resolver, prefetch hints and profiled regions."""
