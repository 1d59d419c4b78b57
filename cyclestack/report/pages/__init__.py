"""HTML pages. Each section is a function from results to blocks, and one template draws them all."""
