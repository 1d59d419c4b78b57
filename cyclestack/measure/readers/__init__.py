"""One module for each profiler's files. `cyclestack.measure.reading` picks among them."""
