"""Counter hardware that watches a stream of events: the hybrid array and its rivals."""
