"""Any engine, as replicas on Ray workers. They get token ids, so they need no study, data or template."""
