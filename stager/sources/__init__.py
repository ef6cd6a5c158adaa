"""Where bytes come from: files, object stores, packs and the node cache."""
