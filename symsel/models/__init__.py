"""Model families. Each builds the four variants."""
